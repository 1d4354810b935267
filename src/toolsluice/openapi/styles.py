"""A value as text, in each of OpenAPI's styles. What could be taken for structure is escaped or refused."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from urllib.parse import quote

from toolsluice.errors import ToolError
from toolsluice.openapi.arguments import Slot, is_json
from toolsluice.values import Json, dumps

_DELIMITERS = {"spaceDelimited": (" ", "%20"), "pipeDelimited": ("|", "%7C")}


def escaped(text: str) -> str:
    return quote(text, safe="")


def scalar(slot: Slot, value: Json) -> str:
    if isinstance(value, dict | list):
        raise ToolError(f"{slot.name}: in this place it cannot hold a list or an object inside another")
    if isinstance(value, float | Decimal):
        return f"{Decimal(str(value)):f}"
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def in_path(slot: Slot, value: Json) -> str:
    value = _in_its_media(slot, value)
    if slot.style == "matrix":
        return "".join(
            f";{escaped(name)}={text}" if text else f";{escaped(name)}" for name, text in pairs(slot, value)
        )
    if slot.style == "label":
        return "." + _joined(slot, value, "." if slot.explode else ",", escaped)
    return _joined(slot, value, ",", escaped)


def in_header(slot: Slot, value: Json) -> str:
    text = _joined(slot, _in_its_media(slot, value), ",", str)
    if not (text.isascii() and text.isprintable()) or text != text.strip():
        raise ToolError(f"{slot.name}: a header takes one line of ASCII, with no space at either end")
    return text


def pairs(slot: Slot, value: Json) -> list[tuple[str, str]]:
    """For a query, a cookie or a form: names, and escaped values."""
    value = _in_its_media(slot, value)
    if slot.style == "deepObject":
        return list(_deep(slot, slot.name, value))
    if slot.explode and isinstance(value, dict):
        members = ((name, item) for name, item in value.items() if item is not None)
        return [(name, escaped(scalar(slot, one))) for name, item in members for one in listed(item)]
    if slot.explode and isinstance(value, list):
        return [(slot.name, escaped(scalar(slot, item))) for item in value]
    delimiter, written = _DELIMITERS.get(slot.style, (",", ","))
    return [(slot.name, _joined(slot, value, delimiter, escaped, written))]


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]


def _in_its_media(slot: Slot, value: Json) -> Json:
    return dumps(value) if is_json(slot.media) else value


def _joined(slot: Slot, value: Json, delimiter: str, escape: Callable[[str], str], written: str = "") -> str:
    if not isinstance(value, dict | list):
        return escape(scalar(slot, value))

    def item(part: Json, signs: str = delimiter) -> str:
        text = scalar(slot, part)
        for sign in signs:  # escaping is not enough: most servers unescape before they split
            if sign in text:
                raise ToolError(f'{slot.name}: an item cannot hold "{sign}", which separates the items')
        return escape(text)

    between = written or delimiter
    if isinstance(value, list):
        return between.join(map(item, value))
    if slot.explode:
        return between.join(f"{item(name, delimiter + '=')}={item(part)}" for name, part in value.items())
    return between.join(item(part) for member in value.items() for part in member)


def _deep(slot: Slot, name: str, value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _deep(slot, f"{name}[{index}]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if not key or "[" in key or "]" in key:
                raise ToolError(f"{slot.name}: a key cannot be empty, or hold a square bracket")
            yield from _deep(slot, f"{name}[{key}]", item)
    else:
        yield name, escaped(scalar(slot, value))
