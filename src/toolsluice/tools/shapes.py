"""All that a schema says about one place in a value, and so which fields are known there.

Closing each subschema on its own would refuse what `allOf` spreads over several, and would change what
`oneOf` and `if` mean. So the schema is left as it is, and unknown fields are looked for beside it.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache

from toolsluice.tools.nodes import ANY_TYPE, Node, certain, closure, possible, type_of
from toolsluice.values import Json

_REST = ("additionalProperties", "unevaluatedProperties")


class Shape:
    def __init__(self, nodes: tuple[Node, ...], root: bool) -> None:
        self.nodes = nodes
        self.root = root
        self.varies = any(node.sometimes for node in nodes)
        self.types = ANY_TYPE.intersection(*(node.types for node in nodes))
        self.required = {name for node in nodes for name in node.schema.get("required", ())}
        self.known = dict.fromkeys(name for node in nodes for name in _names(node))
        rest = [node for each in nodes for keyword in _REST if (node := each.one(keyword))]
        self.free = not any(node.forbidden for node in rest) if rest else not (root or _declares(nodes))
        self._prefix = max((len(node.many("prefixItems")) for node in nodes), default=0)
        self._fields: dict[str, Shape] = {}
        self._items: dict[int, Shape] = {}

    def allows(self, name: str) -> bool:
        return self.free or name in self.known or any(m(name) for n in self.nodes for m, _ in n.patterns)

    def field(self, name: str) -> "Shape":
        if name in self._fields:
            return self._fields[name]
        nodes = [inner for node in self.nodes for inner in node.field(name)]
        shape = shape_of(nodes or self._each("unevaluatedProperties"))
        if name in self.known:  # a map's keys are the model's, and must not fill the memory
            self._fields[name] = shape
        return shape

    def item(self, index: int) -> "Shape":
        index = min(index, self._prefix)
        if index not in self._items:
            nodes = [inner for node in self.nodes for inner in node.item(index)]
            self._items[index] = shape_of(nodes or self._each("unevaluatedItems"))
        return self._items[index]

    def _each(self, keyword: str) -> list[Node]:
        return [inner for node in self.nodes if (inner := node.one(keyword))]

    def accepts(self, value: Json) -> bool:
        return all(node.accepts(value) for node in self.nodes)

    @cached_property
    def ever_known(self) -> frozenset[str]:
        return frozenset(name for node in possible(self.nodes) for name in node.properties)

    def could_take_null(self, name: str) -> bool:
        return any(n.properties[name].accepts(None) for n in possible(self.nodes) if name in n.properties)

    def settled(self, value: Json) -> "Shape":
        """This shape with the branches that `value` takes, or evidently meant to take."""
        if not self.varies:
            return self
        return _shape(closure(self.nodes, lambda node: (*node.always, *self._taken(node, value))), self.root)

    def _taken(self, node: Node, value: Json) -> list[Node]:
        taken = []
        for union in node.unions:
            passed = [branch for branch in union if branch.accepts(value)]
            if len(passed) > 1 and isinstance(value, dict | list) and not _declares(self.nodes):
                passed = [branch for branch in passed if _is_bare(branch)][:1] or passed
            taken += passed or _meant(union, value)
        if (test := node.one("if")) and (outcome := node.one("then" if test.accepts(value) else "else")):
            taken.append(outcome)
        if isinstance(value, dict) and "dependentSchemas" in node.schema:
            taken += [inner for name, inner in node.named("dependentSchemas").items() if name in value]
        return taken


def shape_of(nodes: Iterable[Node], *, root: bool = False) -> Shape:
    return _shape(certain(nodes), root)


@lru_cache(maxsize=4096)
def _shape(nodes: tuple[Node, ...], root: bool) -> Shape:
    return Shape(nodes, root)


def _names(node: Node) -> list[str]:
    names = [name for name, field in node.properties.items() if not field.forbidden]
    names += node.schema.get("required", ())
    for name, others in node.schema.get("dependentRequired", {}).items():
        names += [name, *others]
    if test := node.one("if"):
        names += [name for inner in possible([test]) for name in _names(inner)]
    return names


def _declares(nodes: Iterable[Node]) -> bool:
    return any("properties" in node.schema or "patternProperties" in node.schema for node in nodes)


def _is_bare(branch: Node) -> bool:
    """A branch that takes any object or any array as it comes."""
    inside = closure([branch], lambda n: (*n.always, *n.sometimes, *n.item(0), *n.many("prefixItems")))
    rest = [inner for node in inside if (inner := node.one("additionalProperties"))]
    return not _declares(inside) and all(not node.schema for node in rest)


def _meant(union: list[Node], value: Json) -> list[Node]:
    """The one branch that a value which fits none was aimed at, if that is plain."""
    candidates = [branch for branch in union if type_of(value) in branch.types]
    if len(candidates) > 1 and isinstance(value, dict):
        distances = [_distance(shape_of([branch]), value) for branch in candidates]
        least = min(distances)
        candidates = [b for b, d in zip(candidates, distances, strict=True) if d == least and not d[0]]
    return candidates if len(candidates) == 1 else []


def _distance(shape: Shape, value: dict[str, Json]) -> tuple[int, int]:
    given = {name for name, item in value.items() if item is not None}
    tags = [
        n for n in given & shape.known.keys() if any(len(t.options or ()) == 1 for t in shape.field(n).nodes)
    ]
    wrong_tags = sum(not shape.field(name).accepts(value[name]) for name in tags)
    return wrong_tags, len(shape.required - value.keys()) + sum(not shape.allows(name) for name in given)
