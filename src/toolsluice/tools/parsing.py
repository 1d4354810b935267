"""Turns whatever a model sent into a private JSON object that is safe to hand to native libraries."""

from decimal import Decimal, InvalidOperation
from typing import NamedTuple, TypeAlias

from toolsluice.errors import Refusal
from toolsluice.tools.limits import Limits
from toolsluice.values import Arguments, Json, number

Location: TypeAlias = tuple[str | int, ...]

RETRY = "Nothing ran. Correct this and call again; the same arguments will be refused again."
INTEGERS = range(-(2**63), 2**64)
_PARSER_DEPTH = 200  # jiter's own ceiling
_MOST_DIGITS = 400


class Validated(NamedTuple):
    arguments: Arguments
    repairs: tuple[str, ...] = ()


def spell(location: Location) -> str:
    """A location as the model reads it. Keys are the model's text, so they are cut short and escaped."""
    parts = []
    for step in location:
        if isinstance(step, int):
            parts.append(f"[{step}]")
        else:
            parts.append("." + (repr(step[:60])[1:-1] or '""') + ("..." if len(step) > 60 else ""))
    text = "".join(parts).removeprefix(".") or "arguments"
    return text if len(text) <= 200 else f"{text[:100]}...{text[-100:]}"


def invalid(problems: list[str]) -> Refusal:
    distinct = list(dict.fromkeys(problems))
    lines = [f"- {problem[:600]}" for problem in distinct[:25]]
    if len(distinct) > 25:
        lines.append("- and more problems than can be listed")
    return Refusal("invalid_arguments", "\n".join(["The arguments are not valid:", *lines, RETRY]))


def read(raw: object, limits: Limits) -> Validated:
    if isinstance(raw, bytearray | memoryview):
        raw = bytes(raw)
    repairs: tuple[str, ...] = ()
    if isinstance(raw, (str, bytes)):
        if len(raw) <= limits.argument_bytes and not raw.strip():
            return Validated({}, ("empty text was read as no arguments",))
        raw = parse(raw, limits)
        if isinstance(raw, str) and raw.lstrip().startswith("{"):
            raw, repairs = parse(raw, limits), ("arguments: read from JSON text",)
    elif raw is None:
        return Validated({})
    if not isinstance(raw, dict):
        raise invalid(["arguments: must be one JSON object, with a key for each field"])
    return Validated(checked_copy(raw, limits), repairs)


def parse(text: str | bytes, limits: Limits) -> object:
    """Syntax only: the result must still go through `checked_copy`."""
    import jiter

    if len(text) > limits.argument_bytes:
        raise _too_large(limits)
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if len(data) > limits.argument_bytes:
        raise _too_large(limits)
    try:
        return jiter.from_json(
            data,
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="lossless-float",
            cache_mode="keys",
        )
    except ValueError as error:
        if str(error).startswith("recursion limit"):
            raise _too_deep(limits) from None
        raise _not_json(str(error)[:160]) from None


def checked_copy(value: object, limits: Limits, location: Location = ()) -> Json:
    copier = _Copier(limits)
    copy = copier.copy(value, location)
    if copier.room < 0:
        raise _too_large(limits)
    if copier.problems:
        raise invalid(copier.problems)
    return copy


class _Copier:
    """Counts the least room that the value needs as text, which also ends cycles and shared sub-trees."""

    __slots__ = ("limits", "problems", "room")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.room = limits.argument_bytes
        self.problems: list[str] = []

    def copy(self, value: object, location: Location) -> Json:
        if self.room < 0:
            raise _too_large(self.limits)
        if isinstance(value, str):
            return self._text(value, location)
        if not isinstance(value, (dict, list, tuple)):
            self.room -= 1
            return (
                value if value is None or value is True or value is False else self._number(value, location)
            )
        if len(location) >= self.limits.depth or len(location) >= _PARSER_DEPTH:
            raise _too_deep(self.limits)
        self.room -= len(value) + 1
        if not isinstance(value, dict):
            return [self.copy(item, (*location, index)) for index, item in enumerate(value)]
        fields = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise _not_json(f"{spell(location)} has a key that is not text")
            fields[self._text(key, location)] = self.copy(item, (*location, key))
        return fields

    def _text(self, text: str, location: Location) -> str:
        if type(text) is not str:
            text = str.__str__(text)
        try:
            self.room -= 2 + (len(text) if text.isascii() else len(text.encode()))
        except UnicodeEncodeError:
            raise _not_json(f"{spell(location)} holds half of a surrogate pair") from None
        if "\0" in text:
            self._note(location, "must not hold a NUL character")
        return text

    def _number(self, value: object, location: Location) -> Json:
        if isinstance(value, int):
            whole = int(value)
            if whole in INTEGERS:
                self.room -= whole.bit_length() * 3 // 11
            else:
                self._note(location, "an integer must fit in 64 bits")
            return whole
        import jiter

        if isinstance(value, jiter.LosslessFloat):
            text = bytes(value).decode()
        elif isinstance(value, (float, Decimal)):
            text = float.__repr__(value) if isinstance(value, float) else str(value)
        else:
            raise _not_json(f"{spell(location)} is not a JSON value")
        try:
            exact = Decimal(text)
        except InvalidOperation:
            exact = Decimal("1e999")  # an exponent too long even for Decimal
        if not exact.is_finite():
            raise _not_json(f"{spell(location)} is NaN or infinite")
        if (
            len(text) > _MOST_DIGITS
            or not -324 <= exact.adjusted() <= 308
            or abs(float(text)) == float("inf")
        ):
            self._note(location, "the number is too large, too small or too long")
            return None
        self.room -= len(text.strip("-0.")) // 2
        return self._number(int(text), location) if text.lstrip("-").isdigit() else number(text)

    def _note(self, location: Location, problem: str) -> None:
        self.problems.append(f"{spell(location)}: {problem}")
        if len(self.problems) > 25:
            raise invalid(self.problems)


def _not_json(why: str) -> Refusal:
    return Refusal("invalid_json", f"The arguments are not valid JSON: {why}. Send one whole object. {RETRY}")


def _too_large(limits: Limits) -> Refusal:
    return Refusal("too_large", f"The arguments are larger than {limits.argument_bytes} bytes. {RETRY}")


def _too_deep(limits: Limits) -> Refusal:
    depth = min(limits.depth, _PARSER_DEPTH)
    return Refusal("too_large", f"The arguments are nested more than {depth} levels deep. {RETRY}")
