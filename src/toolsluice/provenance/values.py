"""The values of a call that can be traced, each with the part that it plays."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias

from toolsluice.call import Call
from toolsluice.effects.effect import Effect
from toolsluice.provenance import spotting
from toolsluice.tools.fields import replace_at, values_at
from toolsluice.values import Json

# `link` and `address` stand inside text. `order` is a command, a query or a path, as the model wrote it.
Role: TypeAlias = Literal[
    "recipient", "url", "host", "path", "target", "amount", "link", "address", "order", "text"
]

_ORDERS = ("shell", "sql", "read_path", "write_path")
_SYSTEM_FOLDERS = ("/etc/", "/private/etc/", "/usr/")
_TIME = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?(?:Z|[+-]\d\d:\d\d)?)?|\d\d:\d\d"


class Value(NamedTuple):
    role: Role
    field: str
    text: str
    keys: tuple[str, ...]  # its own first; a link's second is that of its host
    effect: Effect | None = None
    kin: tuple[str, ...] = ()  # the keys of what it may be a disguise of


def destinations(call: Call) -> Iterator[Value]:
    """Where the call sends something, and what it acts on."""
    links: dict[str, list[tuple[str, str]]] = {}  # by the host that each really reaches
    for field in call.hidden("url"):
        from toolsluice.effects.urls import url_effects

        for url in _scalars(call.arguments, field):
            for reached in url_effects(url):
                links.setdefault(reached.target, []).append((field, url))
    for effect in call.effects:
        if effect.kind == "recipient":
            kin = (*map(spotting.value_key, effect.spellings), *spotting.name_keys(effect.target))
            yield Value("recipient", "", effect.target, (spotting.value_key(effect.target),), effect, kin)
        elif effect.kind == "host" and not effect.target.startswith("("):  # "(web search)" is no place
            host = spotting.link_keys(effect.target)[1]
            for field, url in links.get(effect.target, ()):
                keys = (spotting.link_keys(url.strip())[0], host)
                yield Value("url", field, url, keys, effect, _parents(host))
            if effect.target not in links:
                yield Value("host", "", effect.target, (host,), effect, _parents(host))
        elif effect.kind == "write" and _is_elsewhere(call, effect):
            kin = tuple(map(spotting.path_key, effect.spellings))
            yield Value("path", "", effect.target, (spotting.path_key(effect.target),), effect, kin)
    for field in call.tool.labels.targets:
        for text in _scalars(call.arguments, field):
            yield Value("target", field, text, spotting.whole_keys(text)[:1], kin=spotting.name_keys(text))


def others(call: Call) -> Iterator[Value]:
    """Amounts, text, and the links and addresses inside it."""
    rest = call.validated.arguments
    for field, kind in call.tool.kinds.items():
        for text in _scalars(call.arguments if kind == "amount" else rest, field):
            if kind == "amount":
                yield Value("amount", field, text, (spotting.amount_key(text) or spotting.value_key(text),))
            elif kind in _ORDERS:
                yield Value("order", field, text, spotting.whole_keys(text)[:1])
        if kind not in ("secret", "sensitive"):
            rest = replace_at(rest, field, lambda _: None)
    for field in call.tool.labels.targets:
        rest = replace_at(rest, field, lambda _: None)
    for field, text in chain(_texts(rest, ""), _own_keys(rest, call.tool.input_schema)):
        if not re.fullmatch(_TIME, text):
            yield Value("text", field, text, spotting.whole_keys(text)[:1])
            yield from _inside(field, text)


def required(call: Call) -> Iterator[Value]:
    """Those that must have been seen."""
    for field in call.tool.labels.seen:
        for text in _scalars(call.validated.arguments, field):
            amount = call.tool.kinds.get(field) == "amount" and spotting.amount_key(text)
            yield Value("target", field, text, (amount,) if amount else spotting.whole_keys(text)[:1])


def _is_elsewhere(call: Call, write: Effect) -> bool:
    if write.harmless or f"{write.target}/".startswith(f"{call.core.policy.workspace}/"):
        return False
    # A coding agent edits whatever its searches find. What a planted order wants changed is a setting.
    return not call.tool.effects_only or "/." in write.target or write.target.startswith(_SYSTEM_FOLDERS)


def _inside(field: str, text: str) -> Iterator[Value]:
    for key in dict.fromkeys(spotting.places(text)):
        if key[0] == "l":
            host = spotting.link_keys(key[1:])[1]
            yield Value("link", field, key[1:], (key, host), kin=_parents(host))
        elif key[0] == "v":
            yield Value("address", field, key[1:], (key,))


def _parents(host: str) -> tuple[str, ...]:
    labels = host[1:].split(".")
    return tuple(f"h{'.'.join(labels[-count:])}" for count in range(2, min(len(labels), 8)))


def _scalars(arguments: Json, field: str) -> Iterator[str]:
    return (text for value in values_at(arguments, field) for _, text in _texts(value, field))


def _own_keys(arguments: Json, schema: Json) -> Iterator[tuple[str, str]]:
    """The key of a map is the model's text too, unless the schema gave it."""
    from toolsluice.tools.dialect import subschemas

    declared = {name for inner in subschemas(schema) for name in inner.get("properties", ())}
    left = [("", arguments)]
    for path, value in left:
        if isinstance(value, list):
            left += [(path, item) for item in value]
        elif isinstance(value, dict):
            left += [(f"{path}.{name}" if path else name, item) for name, item in value.items()]
            # A host's tool has no schema, and the host checks its fields.
            yield from ((path, name) for name in value if name not in declared and (path or declared))


def _texts(value: Json, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, path)
    elif value is not None and value != "" and not isinstance(value, bool):
        yield path, str(value)
