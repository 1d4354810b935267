"""Says where each value of a call came from, for the person who is asked about it."""

from toolsluice.call import Call
from toolsluice.provenance import memory as m
from toolsluice.provenance import values
from toolsluice.provenance.tracing import Trace
from toolsluice.provenance.values import Value
from toolsluice.store.origins import Origin

_SHOWN_CHARS = 80
_MOST_TEXTS = 100


def marks(call: Call) -> list[tuple[str, str]]:
    """Each value, shortened, with its origin in words. Plain text is listed only if its origin is known."""
    secrets = call.hidden("secret")
    found = [
        value for value in (*values.destinations(call), *values.others(call)) if value.field not in secrets
    ]
    plain = [value for value in found if value.role in ("text", "order")][:_MOST_TEXTS]
    found = [value for value in found if value.role not in ("text", "order")]
    trace, masker = Trace(call, found + plain), call.masker.credentials_only()
    marked = [(value, _words(call, trace, value) or "seen nowhere") for value in found]
    marked += [(value, words) for value in plain if (words := _words(call, trace, value))]
    return list(
        dict.fromkeys((_shortened(masker.text(value.text)), masker.text(words)) for value, words in marked)
    )


def _words(call: Call, trace: Trace, value: Value) -> str | None:
    origin, host = trace.origin(value), trace.origin(value, of_host=True)
    if trace.typed(value):
        return "typed by you"
    if share := trace.share(value):
        return f"{share}%, as you typed, of a known amount"
    if trace.repays(value):
        return "what this recipient paid you"
    if words := _told(call, origin):
        return words
    if len(value.keys) > 1 and (words := "typed by you" if host.ways & m.USER else _told(call, host)):
        return f"seen nowhere; its host: {words}"
    return None


def _told(call: Call, origin: Origin) -> str | None:
    tool, _, sealed = origin.source.partition(" ")
    if origin.ways & m.TRUSTED:
        return f"from {tool}" + (", and also named in untrusted text" if origin.ways & m.URGED else "")
    if origin.ways & m.LAPSED:
        return "from you or trusted data, over a day ago"
    if not origin.ways & m.OUTSIDE:
        return None
    author = f", from {call.store.key().open(bytes.fromhex(sealed), 'author')}" if sealed else ""
    where = f"found in the output of {tool or 'a tool'}{author}"
    return f"first given by the model, then {where}" if origin.ways & m.MODEL else f"only {where}"


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"
