"""Field paths in a schema: where one leads, and which ones carry a kind."""

from collections.abc import Iterable, Iterator
from typing import cast

from toolsluice.errors import RegistryError
from toolsluice.tools.fields import steps
from toolsluice.tools.kinds import KIND_KEYWORD
from toolsluice.tools.nodes import Node, closure, possible
from toolsluice.tools.profile import KINDS
from toolsluice.tools.shapes import Shape, shape_of
from toolsluice.values import Json

HIDDEN = frozenset({"secret", "sensitive"})
_MARKS = frozenset({*KINDS, "decimal"})
_MOST_PATHS = 10_000


def spread(nodes: Iterable[Node]) -> tuple[Node, ...]:
    """Every node that may apply at one path: branches, and the items of lists."""
    return closure(
        nodes, lambda n: (*n.always, *n.sometimes, *n.many("prefixItems"), *filter(None, [n.one("items")]))
    )


def nodes_at(nodes: Iterable[Node], path: str, *, root: bool = True) -> tuple[Node, ...] | None:
    """None if no value can have this path; empty where it lies in a part that the schema leaves free."""
    here = spread(nodes)
    fields = _fields(here)
    found: list[Node] | None = None
    for name, rest in steps(fields, path):
        inner = spread(fields[name]) if rest is None else nodes_at(fields[name], rest, root=False)
        if inner is not None:
            found = [*(found or ()), *inner]
    if found is not None:
        return tuple(found)
    head, _, tail = path.partition(".")
    if head not in fields and "*" in fields:
        return nodes_at(fields["*"], tail, root=False) if tail else spread(fields["*"])
    shape = shape_of(here, root=root)
    holds_objects = not here or any("object" in node.types for node in here)
    return () if head not in fields and holds_objects and shape.allows(head) else None


def types_at(nodes: Iterable[Node]) -> set[str]:
    return {name for node in nodes if "type" in node.schema or node.options for name in node.types}


def marked_paths(root: Node, only: frozenset[str] = _MARKS) -> dict[str, set[str]]:
    """The marks at each path. The root's own are under the empty path."""
    paths: dict[str, set[str]] = {}
    written = root.graph.document.origins.values()  # most schemas have no mark, and are spared the walk
    has_marks = any(KIND_KEYWORD in one or one.get("format") == "password" for one in written)
    if has_marks and _marks_below([root]) & only:
        for count, (path, marks) in enumerate(_walk([root], (), frozenset(), only)):
            if count > _MOST_PATHS:
                raise RegistryError(f"more than {_MOST_PATHS} fields have a kind")
            paths.setdefault(".".join(path), set()).update(marks)
    return paths


def _walk(
    nodes: list[Node], path: tuple[str, ...], above: frozenset[Node], only: frozenset[str]
) -> Iterator[tuple[tuple[str, ...], set[str]]]:
    here = spread(nodes)
    below = _marks_below(here) & only
    if any(node in above and _fields([node]) for node in here):
        # A recursive type has endless paths. Hiding all of it is safe; missing an effect is not.
        if effects := below - HIDDEN - {"date", "decimal"}:
            raise RegistryError(f'"{".".join(path)}" is recursive, so it cannot hold a {min(effects)} field')
        if below & HIDDEN:
            yield path, {min(below & HIDDEN)}
        return
    marks = {mark for node in here for mark in _marks(node)} & only
    # Where other text is allowed too, nobody can tell whether a value was meant as a date or a number.
    if any(
        "string" in n.types and types_at([n]) and not _marks(n) for n in here if not (n.always or n.unions)
    ):
        marks -= {"date", "decimal"} - set.intersection(*(set(_marks(node)) for node in nodes))
    if marks:
        yield path, marks
    for name, inner in _fields(here).items():
        if _marks_below(inner) & only:
            yield from _walk(inner, (*path, name), above.union(here), only)


def _marks(node: Node) -> list[str]:
    secret = ["secret"] if node.schema.get("format") == "password" else []
    return [*cast(list[str], node.schema.get(KIND_KEYWORD, [])), *secret]


def _marks_below(nodes: Iterable[Node]) -> set[str]:
    def inside(node: Node) -> list[Node]:
        return [*spread([node]), *(field for fields in _fields([node]).values() for field in fields)]

    return {mark for node in closure(nodes, inside) for mark in _marks(node)}


def _fields(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    fields: dict[str, list[Node]] = {}
    for node in nodes:
        for name, field in node.properties.items():
            fields.setdefault(name, []).append(field)
        for rest in (node.one("additionalProperties"), *node.named("patternProperties").values()):
            if rest and not rest.forbidden:
                fields.setdefault("*", []).append(rest)
    return fields


def argument_defaults(root: Node) -> dict[str, object]:
    """Each top-level name, with the schema's default for it or else None."""
    origins = root.graph.document.origins
    nodes = possible([root])
    defaults: dict[str, object] = dict.fromkeys(shape_of(nodes).known)
    for node in nodes:
        for name, written in origins.get(id(node.schema), {}).get("properties", {}).items():
            if isinstance(written, dict) and "default" in written:
                defaults[name] = written["default"]
    return defaults


def fill_defaults(shape: Shape, value: Json) -> Json:
    """A copy of `value` with the defaults of the fields that have effects, at any depth.

    Other nested defaults stay out, since a model that is a patch must know which fields were set.
    """
    if not (shape.nodes and isinstance(value, dict | list)):
        return value
    shape = shape.settled(value)
    if isinstance(value, list):
        return [fill_defaults(shape.item(index), item) for index, item in enumerate(value)]
    filled = dict(value)
    for node in shape.nodes:
        for name, field in node.properties.items():
            written = node.graph.document.origins.get(id(field.schema), {})
            absent = name not in filled and written.get("default") is not None
            if absent and _marks_below([field]) - HIDDEN - {"date", "decimal"}:
                filled[name] = written["default"]
    return {name: fill_defaults(shape.field(name), item) for name, item in filled.items()}
