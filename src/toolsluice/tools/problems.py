"""Words for what is wrong with a value. They come from the schema, never from the value."""

from collections.abc import Iterator
from itertools import islice

from toolsluice.tools.nodes import Node, possible, type_of
from toolsluice.tools.parsing import Location, spell
from toolsluice.tools.shapes import Shape, shape_of
from toolsluice.values import Json, dumps

_RULES = {
    "const": "must be {}",
    "format": "must have the format {}",
    "pattern": "must match the pattern {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be greater than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "minProperties": "must have at least {} fields",
    "maxProperties": "must have at most {} fields",
    "uniqueItems": "must not repeat an item",
}


def list_problems(shape: Shape, value: Json, *, closed: bool = True) -> list[str]:
    """At least one line. With `closed=False` unknown fields pass, and the keys of maps are not named."""
    found = islice(_problems(shape, value, (), closed), 100)
    return [f"{spell(where)}: {what}" for where, what in found] or ["the value does not fit the schema"]


def _problems(declared: Shape, value: Json, at: Location, closed: bool) -> Iterator[tuple[Location, str]]:
    shape = declared.settled(value)
    if type_of(value) not in declared.types:
        yield (
            at,
            f"must be {_summary(declared)}, not {type_of(value)}" if declared.types else "is not allowed",
        )
        return
    undecided = False
    for node in shape.nodes:
        yield from _own_problems(shape, node, value, at)
        for union in node.unions:
            if not any(branch in shape.nodes for branch in union):
                undecided = True
                yield at, "must be one of: " + "; ".join(_summary(shape_of([branch])) for branch in union)
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _problems(shape.item(index), item, (*at, index), closed)
    elif isinstance(value, dict) and shape.nodes:
        yield from _field_problems(shape, value, at, closed, undecided)


def _field_problems(
    shape: Shape, value: dict[str, Json], at: Location, closed: bool, undecided: bool
) -> Iterator[tuple[Location, str]]:
    unknown = [
        n for n in value if closed and not shape.allows(n) and not (undecided and n in shape.ever_known)
    ]
    for name, item in value.items():
        if not closed or shape.allows(name):
            step = name if closed or name in shape.known else "*"
            yield from _problems(shape.field(name), item, (*at, step), closed)
    allowed = [*shape.known, *(f"/{p}/" for node in shape.nodes for p in node.named("patternProperties"))]
    for name in unknown:
        yield (*at, name), f"unknown field; allowed here: {', '.join(allowed) or 'no fields'}"


def _own_problems(shape: Shape, node: Node, value: Json, at: Location) -> Iterator[tuple[Location, str]]:
    for error in node.own_errors(value):
        keyword = str(error.schema_path[0])
        if error.kind.name == "required":
            name = error.kind.as_dict()["property"]
            yield (*at, name), f"is required ({_summary(shape.field(name))})"
        elif keyword in _RULES:
            yield at, _rule(keyword, node)
        else:
            yield at, f"must be {_summary(shape_of([node]))}"
    if sum(branch.accepts(value) for branch in node.many("oneOf")) > 1:
        forms = "; ".join(_summary(shape_of([branch])) for branch in node.many("oneOf"))
        yield at, f"must fit only one of: {forms}"
    if (banned := node.one("not")) and banned.accepts(value):
        yield at, f"must not be {_summary(shape_of([banned]))}"
    if (
        isinstance(value, dict)
        and (names := node.one("propertyNames"))
        and not all(map(names.accepts, value))
    ):
        yield at, f"each key must be {_summary(shape_of([names]))}"
    if isinstance(value, list) and (wanted := node.one("contains")):
        least, most = node.schema.get("minContains", 1), node.schema.get("maxContains", len(value))
        if not least <= (count := sum(map(wanted.accepts, value))) <= most:
            amount = f"at least {least}" if count < least else f"at most {most}"
            yield at, f"must hold {amount} of: {_summary(shape_of([wanted]))}"


def _rule(keyword: str, node: Node) -> str:
    limit = node.schema[keyword]
    return _RULES[keyword].format(limit if keyword == "pattern" else dumps(limit))


def _summary(shape: Shape) -> str:
    if options := _options(shape):
        return options
    types = sorted(shape.types - {"integer"} if "number" in shape.types else shape.types)
    words = " or ".join(types) if len(types) < 6 else "any value"
    if shape.known:
        fields = [
            name
            + ("" if name in shape.required else "?")
            + (f" = {o}" if (o := _options(shape.field(name))) else "")
            for name in shape.known
        ]
        return f"object with {', '.join(fields)}"
    rules = [_rule(keyword, node) for node in shape.nodes for keyword in _RULES if keyword in node.schema]
    listed = [o for node in possible(shape.nodes) if node.options and (o := _options(shape_of([node])))]
    return f"{words} ({', '.join(rules + listed)})" if rules or listed else words


def _options(shape: Shape) -> str | None:
    options = next((node.options for node in shape.nodes if node.options), None)
    if not options:
        return None
    listed = ", ".join(map(dumps, options[:40])) + (", ..." if len(options) > 40 else "")
    return listed if len(options) == 1 else f"one of {listed}"
