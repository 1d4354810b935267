"""A schema reduced to what providers have in common.

`allOf` is merged, references are followed and tuples become lists. An outline may take more than its schema;
the rules that it has no structure for are kept as keywords, for the writer to put into words.
"""

from collections.abc import Iterable, Iterator, Sequence

from toolsluice.tools.dialect import Schema
from toolsluice.tools.export.forms import Choice, Form, Place
from toolsluice.tools.nodes import ANY_TYPE, Graph, Node, certain, possible, type_of
from toolsluice.tools.shapes import shape_of
from toolsluice.values import Json, canonical

_MOST_STEPS = 200_000
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_RULES = {
    "string": ("format", "pattern", "minLength", "maxLength"),
    "number": _BOUNDS,
    "integer": _BOUNDS,
    "boolean": (),
    "array": ("minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains"),
    "object": ("minProperties", "maxProperties", "propertyNames", "patternProperties", "dependentRequired"),
    "null": (),
}
_RULES["any"] = (*dict.fromkeys(rule for rules in _RULES.values() for rule in rules), "required")
_CONDITIONS = ("not", "if", "then", "else", "dependentSchemas")
_JOINTS = frozenset({"$ref", "allOf", "anyOf", "oneOf"})

_Union = tuple[Node, str]


class TooIntricate(Exception):
    """The schema's unions multiply past what is worth writing out."""


class Outline:
    """Raises TooIntricate or RecursionError."""

    def __init__(self, schema: Schema) -> None:
        self._graph = Graph(schema)
        self._forms: dict[tuple[str, tuple[Node, ...], tuple[_Union, ...]], Form] = {}
        self._steps = 0
        self.impossible: list[str] = []  # the fields that no value can fill
        nodes = certain([self._graph.root])
        self.about = self._about(nodes)
        # No provider takes a union at the root.
        self.root = self._fill(Form("object"), nodes, _unions(nodes), root=True)

    def _place(self, nodes: Iterable[Node]) -> Place:
        here = certain(nodes)
        choices, about = list(self._choices(here, (), len(here))), self._about(here)
        solid = [choice for choice in choices if choice.form.type != "null"]
        if len(solid) == 1:  # a value or null: what is said of the value is said of the place
            about = _merged([about, solid[0].about])
            choices = [Choice(choice.form, {}) for choice in choices]
        elif any("oneOf" in n.schema for n in here) and len({c.form.type for c in solid}) < len(solid):
            about["exclusive"] = True
        return Place(choices, about)

    def _choices(self, nodes: tuple[Node, ...], taken: tuple[_Union, ...], shared: int) -> Iterator[Choice]:
        self._step(1 + len(nodes))
        unions = tuple(union for union in _unions(nodes) if union not in taken)
        # A union beside `properties` relates fields to each other; its branches are not whole objects.
        if unions and not any(node.properties for node in nodes):
            owner, keyword = unions[0]
            for branch in owner.many(keyword):
                yield from self._choices(certain([*nodes, branch]), (*taken, unions[0]), shared)
            return
        telling = tuple(node for node in nodes if node.schema.keys() - _JOINTS)
        for name in _types(nodes):
            key = (name, telling, unions)
            if key not in self._forms:
                self._forms[key] = Form(name)
                self._fill(self._forms[key], nodes, unions)
            self._forms[key].uses += 1
            yield Choice(self._forms[key], self._about(nodes[shared:]))

    def _fill(
        self, form: Form, nodes: tuple[Node, ...], unions: tuple[_Union, ...], *, root: bool = False
    ) -> Form:
        if form.type != "null":
            if (options := _options(nodes)) is not None:
                form.rules.append(("enum", [o for o in options if _is_a(o, form.type)]))
            for node in nodes:
                form.rules += [
                    (k, self._spelt(node.schema[k])) for k in _RULES[form.type] if k in node.schema
                ]
                wanted = (*_CONDITIONS, *(keyword for owner, keyword in unions if owner is node))
                if condition := {k: node.schema[k] for k in wanted if k in node.schema}:
                    form.conditions.append(self._spelt(condition))
        if form.type == "object":
            self._fill_object(form, nodes, unions, root)
        elif form.type == "array":
            self._fill_array(form, nodes)
        form.endless = any(place.endless for place in form.places)
        return form

    def _fill_object(
        self, form: Form, nodes: tuple[Node, ...], unions: tuple[_Union, ...], root: bool
    ) -> None:
        shape = shape_of(nodes, root=root)
        branches = [branch for owner, keyword in unions for branch in owner.many(keyword)]
        for node in nodes:
            branches += [
                *filter(None, map(node.one, ("then", "else"))),
                *node.named("dependentSchemas").values(),
            ]
        maybe = possible(branches)
        form.varies, form.required = bool(maybe), frozenset(shape.required)
        for name in {**shape.known, **shape_of(maybe).known}:
            own = [inner for node in nodes for inner in node.field(name)]
            others = [node.properties[name] for node in maybe if name in node.properties]
            place = self._either([own] if own or not others else [[other] for other in others])
            if not place.choices:
                self.impossible.append(name)
            if place.choices or name in form.required:
                form.fields[name] = place if place.choices else self._place([])
        rests = [node.one("additionalProperties") or node.one("unevaluatedProperties") for node in nodes]
        if any(node.patterns for node in (*nodes, *maybe)) or any(_is_map(node) for node in maybe):
            form.rest = self._place([])
        elif shape.free and (place := self._place(filter(None, rests))).choices:
            form.rest = place

    def _fill_array(self, form: Form, nodes: tuple[Node, ...]) -> None:
        length = max((len(node.many("prefixItems")) for node in nodes), default=0)
        positions = [shape_of(nodes).item(index).nodes for index in range(length + 1)]
        if not _types(positions[-1]):
            form.rules.append(("maxItems", length))
        if length:
            form.rules.append(("prefixItems", [self._spelt(p[0].schema) for p in positions[:-1]]))
            if any(keyword == "maxItems" and most <= length for keyword, most in form.rules):
                positions.pop()
        place = self._either(positions)
        form.rest = place if place.choices else self._place([])

    def _either(self, options: Sequence[Sequence[Node]]) -> Place:
        places = [self._place(nodes) for nodes in options]
        if len(places) == 1:
            return places[0]
        return Place([Choice(c.form, _merged([p.about, c.about])) for p in places for c in p.choices], {})

    def _step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise TooIntricate

    def _about(self, nodes: Sequence[Node]) -> Schema:
        return _merged([self._graph.document.origins.get(id(node.schema), {}) for node in nodes])

    def _spelt(self, value: Json, seen: set[str] | None = None) -> Json:
        """A keyword's value with each reference written out, once."""
        seen = set() if seen is None else seen
        if isinstance(value, list):
            return [self._spelt(item, seen) for item in value]
        if not isinstance(value, dict):
            return value
        self._step()
        document = self._graph.document
        spelt = {key: self._spelt(item, seen) for key, item in value.items()}
        if "$ref" in value and id(value) in document.origins:
            name = value["$ref"].rpartition("/")[2]
            spelt["$ref"] = document.origins[id(value)].get("$ref", "#")
            if name not in seen:
                seen.add(name)
                target = self._spelt(document.table[name], seen)
                del spelt["$ref"]
                return {"allOf": [target, spelt]} if spelt else target
        return spelt


def _unions(nodes: Iterable[Node]) -> tuple[_Union, ...]:
    return tuple(
        (node, keyword) for node in nodes for keyword in ("anyOf", "oneOf") if keyword in node.schema
    )


def _types(nodes: Sequence[Node]) -> list[str]:
    types = ANY_TYPE.intersection(*(node.types for node in nodes))
    if (options := _options(nodes)) is not None:
        types &= set(map(type_of, options))
    elif types == ANY_TYPE:  # authors leave the type out where other keywords make it plain
        keywords = {keyword for node in nodes for keyword in node.schema}
        if keywords & {"properties", "additionalProperties"}:
            return ["object"]
        return ["array" if keywords & {"items", "prefixItems"} else "any"]
    return [name for name in _RULES if name in types and not (name == "integer" and "number" in types)]


def _options(nodes: Iterable[Node]) -> list[Json] | None:
    lists = [{canonical(o): o for o in node.options} for node in nodes if node.options is not None]
    return [o for key, o in lists[0].items() if all(key in other for other in lists)] if lists else None


def _is_a(value: Json, name: str) -> bool:
    return type_of(value) == name or (name, type_of(value)) == ("number", "integer")


def _is_map(node: Node) -> bool:
    return (rest := node.one("additionalProperties")) is not None and not rest.forbidden


def _merged(written: Sequence[Schema]) -> Schema:
    """The annotations of schemas for one value. The first has the last word, but descriptions add up."""
    about: Schema = {
        k: s[k] for s in reversed(written) for k in ("default", "examples", "deprecated") if k in s
    }
    texts = (s.get("description") or ("const" in s and s.get("title")) for s in written)
    if text := " ".join(dict.fromkeys(t.strip() for t in texts if isinstance(t, str))):
        about["description"] = text
    return about
