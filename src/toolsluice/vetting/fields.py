"""Names and schemas in the pieces that proposals and lint look at."""

import re
from collections.abc import Iterator

from toolsluice.errors import RegistryError
from toolsluice.tools.dialect import Schema, resolve
from toolsluice.values import Json

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\dA-Za-z_]+")
_DEEPEST = 3


def words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def leaves(root: Schema, *, starred: bool = False) -> Iterator[tuple[str, Schema]]:
    """Each argument that is not an object, by its dotted path.

    A list stands for its items. If `starred`, their path says so, as that of a limit does: `tags.*`.
    """
    followed: set[int] = set()

    def walk(schema: Json, at: tuple[str, ...]) -> Iterator[tuple[str, Schema]]:
        schema = _plain(root, schema)
        if isinstance(schema.get("items"), dict):
            schema = {"description": schema.get("description", "")} | _plain(root, schema["items"])
            at = (*at[:-1], f"{at[-1]}.*") if starred and at else at
        if not isinstance(inner := schema.get("properties"), dict):
            yield from [(".".join(at), schema)] if at else ()
        elif len(at) < _DEEPEST and id(inner) not in followed:  # references can loop, and multiply
            followed.add(id(inner))
            for name, field in inner.items():
                yield from walk(field, (*at, name))

    return walk(root, ())


def is_free_text(schema: Schema) -> bool:
    kind = schema.get("type")
    is_text = kind == "string" or (isinstance(kind, list) and "string" in kind)
    return is_text and schema.keys().isdisjoint(("enum", "const", "oneOf", "anyOf", "allOf"))


def _plain(root: Schema, schema: Json) -> Schema:
    """Past a union with null, and past a reference."""
    if not isinstance(schema, dict):
        return {}
    branches = [one for one in schema.get("anyOf", ()) if one != {"type": "null"}]
    if len(branches) == 1 and isinstance(branches[0], dict):
        schema = branches[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    try:
        target = resolve(root, schema["$ref"]) if "$ref" in schema else {}
    except RegistryError:
        target = {}
    return dict(target | schema if isinstance(target, dict) else schema)
