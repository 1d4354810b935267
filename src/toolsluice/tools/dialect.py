"""Rewrites a JSON Schema of any common dialect as plain 2020-12, with every `$ref` in one flat table."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, TypeAlias
from urllib.parse import unquote

import jsonschema_rs

from toolsluice.errors import RegistryError
from toolsluice.tools.kinds import KIND_KEYWORD
from toolsluice.values import Json

Schema: TypeAlias = dict[str, Any]

ONE = frozenset(
    {"items", "additionalItems", "unevaluatedItems", "contains", "propertyNames", "not", "if", "then", "else"}
    | {"additionalProperties", "unevaluatedProperties"}
)
MANY = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
NAMED = frozenset({"properties", "patternProperties", "dependentSchemas"})
TABLES = frozenset({"$defs", "definitions"})
LOCAL = frozenset(
    {"type", "enum", "const", "format", "pattern", "minLength", "maxLength", "required", "dependentRequired"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"}
    | {"minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"}
)
_REFS = ("$ref", "$dynamicRef", "$recursiveRef")
_REAL = {word.lower(): word for word in (*ONE, *MANY, *NAMED, *LOCAL, "$ref", "dependencies", "nullable")}
_HARMLESS = frozenset({"description", "title", "default", "examples", "$schema", "$id", *TABLES, *_REFS})
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
LOOKAROUND_CHARS = 4096


def subschemas(schema: Json) -> Iterator[Schema]:
    """The schema and all those written inside it; never a default or an example that looks like one."""
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword, value in list(schema.items()):
        if keyword in NAMED | TABLES and isinstance(value, dict):
            value = list(value.values())
        elif keyword not in ONE | MANY:
            continue
        for inner in value if isinstance(value, list) else [value]:
            yield from subschemas(inner)


def resolve(root: Schema, reference: Json) -> Json:
    if not isinstance(reference, str):
        raise RegistryError("$ref must be text")
    address, _, fragment = reference.partition("#")
    target: Json = root
    if address:
        target = next((s for s in subschemas(root) if str(s.get("$id")).rstrip("#") == address), None)
        if target is None:
            raise RegistryError(f'$ref "{reference}" is outside the schema and is never fetched; copy it in')
    try:
        if fragment and not fragment.startswith("/"):
            names = (fragment, f"#{fragment}")
            marks = ("$anchor", "$dynamicAnchor", "$id", "id")
            return next(s for s in subschemas(target) if any(s.get(mark) in names for mark in marks))
        for step in unquote(fragment).split("/")[1:]:
            target = target[
                int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")
            ]
    except (LookupError, TypeError, ValueError, StopIteration):
        raise RegistryError(f'$ref "{reference}" points at nothing') from None
    return target


class Document:
    """`table["0"]` is the root. `origins` leads from each rewritten schema, by id, to the one as written."""

    def __init__(self, root: Schema) -> None:
        self.table: dict[str, Schema] = {}
        self.origins: dict[int, Schema] = {}
        self.backtracks = False
        self._root = root
        self._names: dict[int, str] = {}
        self._pending: list[tuple[str, Json, str]] = []
        self._enter(root, "#")
        while self._pending:
            name, schema, where = self._pending.pop()
            self.table[name] = self._rewrite(schema, where)

    def _enter(self, schema: Json, where: str) -> str:
        if id(schema) not in self._names:
            self._names[id(schema)] = name = str(len(self._names))
            self._pending.append((name, schema, where))
        return f"#/$defs/{self._names[id(schema)]}"

    def _rewrite(self, written: Json, where: str) -> Schema:
        if isinstance(written, bool):
            return {} if written else {"not": {}}
        if not isinstance(written, dict):
            raise RegistryError(f"{where} must be a schema (an object), not {written!r}")
        schema: Schema = {}
        for keyword, value in _modernise(written).items():
            self._keyword(schema, keyword, value, f"{where}/{keyword}")
        for pattern in schema.get("patternProperties", ()):
            if self._needs_backtracking(pattern, where):
                schema.setdefault("allOf", []).append({"propertyNames": {"maxLength": LOOKAROUND_CHARS}})
        if "pattern" in schema and self._needs_backtracking(schema["pattern"], where):
            schema.setdefault("allOf", []).append({"maxLength": LOOKAROUND_CHARS})
        self.origins[id(schema)] = written
        if written.get("nullable") is True and written is not self._root:
            return {"anyOf": [schema, {"type": "null"}]}
        return schema

    def _keyword(self, schema: Schema, keyword: str, value: Json, where: str) -> None:
        if keyword in _REFS:
            schema["$ref"] = self._enter(resolve(self._root, value), value)
        elif keyword in ONE:
            schema[keyword] = self._rewrite(value, where)
        elif keyword in MANY:
            items = enumerate(_expect(list, value, where))
            schema[keyword] = [self._rewrite(item, f"{where}/{index}") for index, item in items]
        elif keyword in NAMED:
            named = _expect(dict, value, where).items()
            schema[keyword] = {name: self._rewrite(item, f"{where}/{name}") for name, item in named}
        elif keyword in TABLES:
            for name, item in _expect(dict, value, where).items():
                self._enter(item, f"{where}/{name}")
        elif keyword in LOCAL or keyword == KIND_KEYWORD:
            schema[keyword] = value
            if keyword == "type" and any(
                t not in _TYPES for t in (value if isinstance(value, list) else [value])
            ):
                raise RegistryError(f"{where}: {value!r} is not a type. Use one of: {', '.join(_TYPES)}")
        elif keyword not in _HARMLESS and (meant := _misspelling_of(keyword)):
            raise RegistryError(f'{where}: unknown keyword "{keyword}". Did you mean "{meant}"?')

    def _needs_backtracking(self, pattern: Json, where: str) -> bool:
        """Lookaround is common in generated schemas. It gets a budget of steps and of text instead."""
        for options in (jsonschema_rs.RegexOptions(), jsonschema_rs.FancyRegexOptions()):
            try:
                jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options)
            except ValueError:
                continue
            fancy = isinstance(options, jsonschema_rs.FancyRegexOptions)
            self.backtracks |= fancy
            return fancy
        raise RegistryError(f"{where}: the pattern {pattern!r} is not a regular expression")


def _modernise(written: Schema) -> Schema:
    """Spellings from drafts 3 to 7 and OpenAPI 3.0."""
    schema = dict(written)
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    rest = schema.pop("additionalItems", True)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], rest
    if isinstance(schema.get("dependencies"), dict):
        for name, need in schema.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(need, list) else "dependentSchemas"
            schema[keyword] = {**schema.get(keyword, {}), name: need}
    if schema.get("required") is None or isinstance(schema["required"], bool):
        schema.pop("required", None)
    if isinstance(schema.get("properties"), dict) and isinstance(schema.get("required", []), list):
        flagged = [
            k for k, v in schema["properties"].items() if isinstance(v, dict) and v.get("required") is True
        ]
        if flagged:
            schema["required"] = [k for k in schema.get("required", []) if k not in flagged] + flagged
    return schema


def _misspelling_of(keyword: str) -> str | None:
    plain = keyword.lower().replace("_", "").replace("-", "").strip()
    if keyword.lower().startswith("x-") or keyword == "nullable":
        return None
    if plain in _REAL:
        return _REAL[plain]
    words = [word for word in _REAL if len(word) > 3]
    close = [w for w in words if sorted(w) == sorted(plain)] or get_close_matches(plain, words, 1, 0.85)
    return _REAL[close[0]] if close else None


def _expect(kind: type, value: Json, where: str) -> Json:
    if not isinstance(value, kind):
        raise RegistryError(f"{where} must be {'a list' if kind is list else 'an object'}")
    return value
