"""An operation's parameters and body as one object of arguments, and where in a request each one goes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from toolsluice.errors import RegistryError
from toolsluice.openapi.operations import Operation
from toolsluice.openapi.schemas import Needs, Schemas, expect, flag
from toolsluice.openapi.spec import Part, Spec
from toolsluice.tools.dialect import Schema
from toolsluice.values import Json

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
VARIABLE = re.compile(r"\{([^{}/]+)\}")
TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

_STYLES = {  # the default first
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
_INJECTED = ("idempotency_key", "gate_call")
_ONLY_FIELDS = {"type", "properties", "required", "description", "additionalProperties"}
_AS_FILE = "A file's content: its text, or else data:TYPE;base64,DATA."


class Slot(NamedTuple):
    """Where a value goes. `place` is path, query, header, cookie or body; the whole body has no name."""

    place: str
    name: str
    style: str = "form"
    explode: bool = True
    media: str = ""  # if it is sent in a media type of its own
    is_file: bool = False
    takes_slashes: bool = False

    def __str__(self) -> str:
        flags = (name for name in ("explode", "is_file", "takes_slashes") if getattr(self, name))
        return " ".join(filter(None, (self.place, self.name, self.style, self.media, *flags)))


class Layout(NamedTuple):
    """All that decides which request some arguments make."""

    method: str
    path: str
    slots: dict[str, Slot]  # by argument
    media: str = ""  # of the body
    needs_body: bool = False
    fields: Mapping[str, Slot] = {}  # of a form, by their own names

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    def told(self) -> dict[str, Json]:
        """For the lock, where a person reads what has changed."""
        told = {
            "to": str(self),
            "body": self.media,
            "arguments": {name: str(slot) for name, slot in self.slots.items()},
            "form": [str(slot) for slot in self.fields.values()],
        }
        return {key: value for key, value in told.items() if value}


class _Argument(NamedTuple):
    slot: Slot
    schema: Json
    required: bool


def is_json(media: str) -> bool:
    return media.partition(";")[0].strip().lower().endswith(("/json", "+json"))


class Arguments:
    """`is_withheld` takes a place and a name, and says that no model may set that parameter."""

    def __init__(self, spec: Spec, is_withheld: Callable[[str, str], bool]) -> None:
        self._spec, self._schemas, self._is_withheld = spec, Schemas(spec), is_withheld

    def of(self, operation: Operation, needs: Needs) -> tuple[Schema, Layout]:
        """Raises RegistryError."""
        expect(dict, operation.written, "an operation")
        layout = Layout(operation.method, _path(operation.path), {})
        found = list(self._parameters(operation, needs))
        if operation.written.get("requestBody") is not None:
            body = self._spec.followed(operation.written["requestBody"], operation.file, "requestBody")
            layout, more = self._body(layout, body, needs)
            found += more
        named = _named(found)
        schema: Schema = {"type": "object", "properties": {name: one.schema for name, one in named.items()}}
        if required := [name for name, one in named.items() if one.required]:
            schema["required"] = required
        if definitions := self._schemas.definitions(needs):
            schema["$defs"] = definitions
        return schema, layout._replace(slots={name: one.slot for name, one in named.items()})

    def _parameters(self, operation: Operation, needs: Needs) -> Iterator[_Argument]:
        variables = VARIABLE.findall(operation.path)
        declared = {
            ("path", name): Part({"name": name, "schema": {"type": "string"}}, "") for name in variables
        }
        for holder in (operation.shared, operation.written):
            for written in expect(list, holder.get("parameters") or [], "parameters"):
                part = self._spec.followed(written, operation.file, "a parameter")
                name = expect(str, part.value.get("name"), "a parameter's name")
                place = str(part.value.get("in")).strip().lower()
                if place not in _STYLES:
                    raise RegistryError(f'parameter "{name}": "in" must be one of {", ".join(_STYLES)}')
                declared[place, name.lower() if place == "header" else name] = part
        for (place, name), part in declared.items():
            if name in variables if place == "path" else not self._is_withheld(place, part.value["name"]):
                yield self._parameter(place, part, needs)

    def _parameter(self, place: str, part: Part, needs: Needs) -> _Argument:
        written, holder = part.value, part.value
        slot = _slot(place, written["name"], written, _STYLES[place])
        if not slot.name or (place in ("header", "cookie") and not TOKEN.fullmatch(slot.name)):
            raise RegistryError(f'"{slot.name}" cannot be the name of a {place} parameter')
        if "schema" not in written and written.get("content"):
            media, holder = next(iter(expect(dict, written["content"], "content").items()))
            slot = slot._replace(media=media)
        if place == "path" and (flag(written, "allowReserved") or written.get("x-multi-segment") is True):
            slot = slot._replace(takes_slashes=True)
        schema = self._schemas.converted(expect(dict, holder, "content").get("schema", {}), part.file, needs)
        required = place == "path" or flag(written, "required")
        return _Argument(slot, _described(schema, written.get("description")), required)

    def _body(self, layout: Layout, body: Part, needs: Needs) -> tuple[Layout, list[_Argument]]:
        content = expect(dict, body.value.get("content") or {}, "content")
        if not content:
            return layout, []
        stated = min(content, key=_preference)
        holder = expect(dict, content[stated] or {}, stated)
        written, file = holder.get("schema", {}), body.file
        if isinstance(written, dict):
            written, file = self._spec.followed(written, file, "the body's schema")
        schema = self._schemas.converted(written, file, needs)
        schema = schema if isinstance(schema, dict) else {}
        media = _media(stated, _is_file(written))
        layout = layout._replace(media=media, needs_body=flag(body.value, "required"))
        whole = Slot("body", "", "", False)
        if media in (FORM, MULTIPART):
            layout = layout._replace(fields=self._fields(written, file, holder, set()))
            schema = {"type": "object", **schema}
        elif not is_json(media):
            if schema.get("type", "string") != "string" or "properties" in schema:
                raise RegistryError(f"a body of {stated} can only be text, or a file's content")
            whole = whole._replace(is_file=not media.startswith("text/"))
            schema = _described({**schema, "type": "string"}, _AS_FILE if whole.is_file else None)
        required = schema.get("required") or []
        if not _spreads(schema, required, layout.needs_body):
            return layout, [
                _Argument(whole, _described(schema, body.value.get("description")), layout.needs_body)
            ]
        files = {name for name, slot in layout.fields.items() if slot.is_file}
        return layout, [
            _Argument(
                whole._replace(name=name),
                _described(field, _AS_FILE if name in files else None),
                name in required,
            )
            for name, field in schema["properties"].items()
        ]

    def _fields(self, written: Json, file: str, holder: Json, seen: set[int]) -> dict[str, Slot]:
        """How each field of a form is encoded."""
        if not isinstance(written, dict) or id(written) in seen:
            return {}
        seen.add(id(written))
        written, file = self._spec.followed(written, file, "a schema")
        fields: dict[str, Slot] = {}
        for branch in _branches(written):
            fields |= self._fields(branch, file, holder, seen)
        encodings = expect(dict, holder.get("encoding") or {}, "encoding")
        for name, field in (written.get("properties") or {}).items():
            encoding = expect(dict, encodings.get(name) or {}, "an encoding")
            is_file = isinstance(field, dict) and _is_file(self._spec.followed(field, file, name).value)
            media = str(encoding.get("contentType", "")).partition(",")[0].strip()
            media = _media(media, True) if media else ""
            fields[name] = _slot("body", name, encoding, _STYLES["query"])._replace(
                media=media, is_file=is_file
            )
        return fields


def _path(path: str) -> str:
    """What follows # tells operations apart in some specs, and is never sent."""
    path = path.partition("#")[0]
    fixed = VARIABLE.sub("x", path)
    if not path.startswith("/") or re.search(r"[{}\\]|/\.\.?(/|$)|[\x00-\x1f]", fixed):
        raise RegistryError("its path must begin with /, and hold no dot segment or stray brace")
    if VARIABLE.search(path.partition("?")[2]):
        raise RegistryError('its path has a variable after "?". Make that a query parameter')
    return path


def _slot(place: str, name: str, written: Json, styles: tuple[str, ...]) -> Slot:
    style = written.get("style", styles[0])
    if style not in styles:
        raise RegistryError(f'"{name}": its style must be one of {", ".join(styles)}')
    return Slot(place, name, style, flag(written, "explode", style == "form"))


def _preference(media: str) -> int:
    plain = media.partition(";")[0].strip().lower()
    tests = (plain == "application/json", is_json(plain), plain == FORM, plain == MULTIPART, plain == "*/*")
    return (*tests, True).index(True)


def _media(stated: str, is_file: bool) -> str:
    plain = stated.partition(";")[0].strip().lower()
    if not all(TOKEN.fullmatch(half) for half in plain.partition("/")[::2]):
        raise RegistryError(f'"{stated}" is not a media type')
    if "*" not in plain:
        return plain
    return (
        "application/octet-stream" if is_file else "text/plain" if plain == "text/*" else "application/json"
    )


def _branches(schema: Schema) -> list[Json]:
    lists = (schema.get(key) for key in ("allOf", "anyOf", "oneOf"))
    return [branch for branches in lists if isinstance(branches, list) for branch in branches]


def _is_file(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    is_raw = "contentMediaType" in schema and "contentEncoding" not in schema
    return (
        is_raw
        or schema.get("format") == "binary"
        or any(map(_is_file, [schema.get("items"), *_branches(schema)]))
    )


def _spreads(schema: Schema, required: Json, needs_body: bool) -> bool:
    """Whether a body's fields can stand beside the parameters, with nothing of its schema lost."""
    fields = schema.get("properties")
    is_plain = schema.keys() <= _ONLY_FIELDS and schema.get("type", "object") == "object"
    if not (fields and is_plain and schema.get("additionalProperties", False) is False):
        return False
    return isinstance(required, list) and all(n in fields for n in required) and (needs_body or not required)


def _described(schema: Json, words: Json) -> Json:
    if not (words and isinstance(words, str) and isinstance(schema, dict)):
        return schema
    return schema | {"description": " ".join(dict.fromkeys(filter(None, (schema.get("description"), words))))}


def _named(found: list[_Argument]) -> dict[str, _Argument]:
    """Where a name is used twice, each gets its place before it: `path_id`, `body_id`."""
    counts = Counter([*(one.slot.name or "body" for one in found), *_INJECTED])
    named: dict[str, _Argument] = {}
    for one in found:
        name = one.slot.name or "body"
        if counts[name] > 1 and one.slot.name:
            name = f"{one.slot.place}_{name}"
            while name in counts or name in named:
                name += "_"
        named[name] = one
    return named
