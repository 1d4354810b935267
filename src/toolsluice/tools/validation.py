"""Holds arguments to a schema: unknown fields are refused, and only what has one meaning is repaired."""

import re
from collections.abc import Iterable
from decimal import Decimal

from toolsluice.errors import Refusal
from toolsluice.tools.dialect import Schema
from toolsluice.tools.limits import Limits
from toolsluice.tools.nodes import Graph
from toolsluice.tools.parsing import INTEGERS, Location, Validated, checked_copy, invalid, parse, spell
from toolsluice.tools.problems import list_problems
from toolsluice.tools.shapes import Shape, shape_of
from toolsluice.values import Arguments, Json

_NEEDS_NO_LOOK = frozenset({str, int, bool, type(None)})
_MOST_REPAIRS = 100
_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


class Validator:
    def __init__(self, schema: Schema) -> None:
        self.graph = Graph(schema)
        self.shape = shape_of([self.graph.root], root=True)
        self.accepts = self.graph.root.accepts

    def validate(self, given: Validated, limits: Limits, unquote: bool = False) -> Validated:
        """`given` is a private copy, and is changed in place. `unquote` reads "5" as 5 where no text fits."""
        arguments = given.arguments
        if self.accepts(arguments) and _conform(self.shape, arguments):
            return given
        repairs = list(given.repairs)
        _repair(self.shape, arguments, (), limits, repairs, unquote)
        self.check(arguments)
        if len(repairs) > _MOST_REPAIRS:
            repairs[_MOST_REPAIRS:] = [f"and {len(repairs) - _MOST_REPAIRS} more"]
        return Validated(arguments, tuple(repairs))

    def check(self, arguments: Arguments) -> None:
        if not (self.accepts(arguments) and _conform(self.shape, arguments)):
            raise invalid(list_problems(self.shape, arguments))

    def output_problems(self, value: Json) -> list[str]:
        return [] if self.accepts(value) else list_problems(self.shape, value, closed=False)


def _conform(shape: Shape, value: Json) -> bool:
    """Whether every field of a valid object or array is known. Turns 5.0 into 5 where an integer is due."""
    if shape.varies:
        shape = shape.settled(value)
    is_object = type(value) is dict
    if is_object and not (value.keys() <= shape.known.keys() or all(map(shape.allows, value))):
        return False
    entries: Iterable[tuple[Json, Json]] = value.items() if is_object else enumerate(value)
    for key, item in entries:
        if type(item) in _NEEDS_NO_LOOK:
            continue
        inner = shape.field(key) if is_object else shape.item(key)
        if isinstance(item, (dict, list)):
            if inner.nodes and not _conform(inner, item):
                return False
        elif "number" not in inner.settled(item).types:
            value[key] = int(Decimal(str(item)))
            if value[key] not in INTEGERS:
                raise invalid([f"{spell((key,))}: an integer must fit in 64 bits"])
    return True


def _repair(
    shape: Shape, value: Json, at: Location, limits: Limits, repairs: list[str], unquote: bool
) -> Json:
    if isinstance(value, str) and "string" not in shape.types:
        is_scalar = unquote and _SCALAR.fullmatch(value)
        if not is_scalar and {"{": "object", "[": "array"}.get(value.lstrip()[:1]) not in shape.types:
            return value
        try:
            value = checked_copy(parse(value, limits), limits, at)
        except Refusal as refusal:
            if refusal.code == "invalid_json":
                return value
            raise
        repairs.append(f"{spell(at)}: read from JSON text")
    if isinstance(value, list) and shape.nodes:
        settled = shape.settled(value)
        return [
            _repair(settled.item(i), item, (*at, i), limits, repairs, unquote) for i, item in enumerate(value)
        ]
    if isinstance(value, dict) and shape.nodes:
        settled = shape.settled(value)
        for name, item in list(value.items()):
            if item is None and _means_omitted(shape, settled, name):
                del value[name]
                repairs.append(f"{spell((*at, name))}: null was read as omitted")
            else:
                value[name] = _repair(settled.field(name), item, (*at, name), limits, repairs, unquote)
    return value


def _means_omitted(declared: Shape, settled: Shape, name: str) -> bool:
    if name in settled.required or name not in declared.ever_known:
        return False
    if name in settled.known:
        return not settled.field(name).accepts(None)
    # A field of a branch that was not taken.
    return not declared.could_take_null(name)
