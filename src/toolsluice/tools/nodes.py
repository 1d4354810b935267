"""A schema as a graph, each of whose nodes can judge a value."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property

import jsonschema_rs

from toolsluice.errors import RegistryError
from toolsluice.tools.dialect import LOCAL, Document, Schema
from toolsluice.values import Json

ANY_TYPE = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})
_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", type(None): "null"}


def type_of(value: Json) -> str:
    if isinstance(value, float | Decimal):
        return "integer" if value == int(value) else "number"
    return _NAMES[type(value)]


class Graph:
    """Raises RegistryError for a broken schema."""

    def __init__(self, schema: Schema) -> None:
        self.document = Document(schema)
        self._nodes: dict[int, Node] = {}
        try:
            self.compile({"$ref": "#/$defs/0"})
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            keyword = "/".join(map(str, getattr(error, "instance_path", ())[2:]))
            raise RegistryError(f"{keyword}: {str(error).splitlines()[0]}") from None
        self.root = self.node(self.document.table["0"])
        for entry in self.document.table.values():
            self.node(entry).refuse_loops(())

    def node(self, schema: Schema) -> "Node":
        return self._nodes.get(id(schema)) or self._nodes.setdefault(id(schema), Node(schema, self))

    def compile(self, schema: Schema) -> jsonschema_rs.Draft202012Validator:
        fancy = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
        return jsonschema_rs.Draft202012Validator(
            {**schema, "$defs": self.document.table},
            validate_formats=True,
            offline=True,
            pattern_options=fancy if self.document.backtracks else jsonschema_rs.RegexOptions(),
        )


class Node:
    def __init__(self, schema: Schema, graph: Graph) -> None:
        self.schema = schema
        self.graph = graph
        self.forbidden = schema.get("not") == {}
        self._loop_free = False

    @cached_property
    def accepts(self) -> Callable[[Json], bool]:
        return self.graph.compile(self.schema).is_valid

    @cached_property
    def own_errors(self) -> Callable[[Json], Iterator[jsonschema_rs.ValidationError]]:
        """Only keywords that do not descend: the library's own report doubles at each level of a union."""
        return self.graph.compile({k: v for k, v in self.schema.items() if k in LOCAL}).iter_errors

    def one(self, keyword: str) -> "Node | None":
        return self.graph.node(self.schema[keyword]) if keyword in self.schema else None

    def many(self, keyword: str) -> list["Node"]:
        return [self.graph.node(schema) for schema in self.schema.get(keyword, ())]

    def named(self, keyword: str) -> dict[str, "Node"]:
        return {name: self.graph.node(schema) for name, schema in self.schema.get(keyword, {}).items()}

    @cached_property
    def properties(self) -> dict[str, "Node"]:
        return self.named("properties")

    @cached_property
    def patterns(self) -> list[tuple[Callable[[Json], bool], "Node"]]:
        named = self.named("patternProperties").items()
        return [(self.graph.compile({"pattern": pattern}).is_valid, node) for pattern, node in named]

    @cached_property
    def always(self) -> list["Node"]:
        """The nodes that apply to the same value, whatever it is."""
        nodes = self.many("allOf")
        if reference := self.schema.get("$ref"):
            nodes.append(self.graph.node(self.graph.document.table[reference.rpartition("/")[2]]))
        return nodes

    @cached_property
    def unions(self) -> list[list["Node"]]:
        return [self.many(keyword) for keyword in ("anyOf", "oneOf") if keyword in self.schema]

    @cached_property
    def sometimes(self) -> list["Node"]:
        """The nodes that apply to the same value or not, depending on it."""
        outcomes = [node for keyword in ("then", "else") if (node := self.one(keyword))]
        return [*self.many("anyOf"), *self.many("oneOf"), *outcomes, *self.named("dependentSchemas").values()]

    @cached_property
    def types(self) -> frozenset[str]:
        """No value of another type can pass. "number" here means one with a fraction."""
        declared = self.schema.get("type", ANY_TYPE)
        types = set() if self.forbidden else {declared} if isinstance(declared, str) else set(declared)
        if "number" in types:
            types.add("integer")
        if (options := self.options) is not None:
            types &= set(map(type_of, options))
        for node in self.always:
            types &= node.types
        for union in self.unions:
            types &= {name for branch in union for name in branch.types}
        return frozenset(types)

    @property
    def options(self) -> list[Json] | None:
        return [self.schema["const"]] if "const" in self.schema else self.schema.get("enum")

    def field(self, name: str) -> list["Node"]:
        nodes = [node for matches, node in self.patterns if matches(name)]
        if name in self.properties:
            nodes.append(self.properties[name])
        return nodes or ([rest] if (rest := self.one("additionalProperties")) else [])

    def item(self, index: int) -> list["Node"]:
        prefix = self.many("prefixItems")
        if index < len(prefix):
            return [prefix[index]]
        return [rest] if (rest := self.one("items")) else []

    def refuse_loops(self, trail: tuple["Node", ...]) -> None:
        if self in trail:
            raise RegistryError("a $ref leads back to itself without entering a field or an item")
        if not self._loop_free:
            for node in (*self.always, *self.sometimes, *filter(None, (self.one("not"), self.one("if")))):
                node.refuse_loops((*trail, self))
            self._loop_free = True


def closure(nodes: Iterable[Node], more: Callable[[Node], Iterable[Node]]) -> tuple[Node, ...]:
    found = list(dict.fromkeys(nodes))
    seen = set(found)
    for node in found:
        for other in more(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return tuple(found)


def certain(nodes: Iterable[Node]) -> tuple[Node, ...]:
    return closure(nodes, lambda node: node.always)


def possible(nodes: Iterable[Node]) -> tuple[Node, ...]:
    return closure(nodes, lambda node: (*node.always, *node.sometimes))
