"""A tool's schemas at work: what may go in, in which form the code gets it, and what may come out."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from typing import TYPE_CHECKING, cast

from toolsluice.errors import RegistryError
from toolsluice.tools.binding import as_decimal, as_text, bind_values, overlay, plain_copy
from toolsluice.tools.dialect import Schema, subschemas
from toolsluice.tools.fields import replace_at
from toolsluice.tools.jsonable import InvalidOutput, to_json
from toolsluice.tools.kinds import KIND_KEYWORD
from toolsluice.tools.limits import Limits
from toolsluice.tools.nodes import Graph, Node, possible
from toolsluice.tools.parsing import Validated, read
from toolsluice.tools.places import HIDDEN, argument_defaults, fill_defaults, marked_paths, nodes_at, types_at
from toolsluice.tools.profile import KINDS, Kind
from toolsluice.tools.shapes import shape_of
from toolsluice.tools.validation import Validator
from toolsluice.values import Arguments, Json

if TYPE_CHECKING:
    from toolsluice.tools.derivation import PythonTypes

_PHRASES = 'A date as YYYY-MM-DD, or the user\'s own words for it, such as "tomorrow". Do not work it out.'


class Contract:
    def __init__(
        self,
        input_schema: object,
        output_schema: object,
        kinds: Mapping[str, Kind],
        python: "PythonTypes | None" = None,
    ) -> None:
        self._sources = (
            _copy(input_schema, "input"),
            None if output_schema is None else _copy(output_schema, "output"),
        )
        self._python = python
        declared, output = self._sources
        with _reading("input"):
            self._strict = Validator(declared)
            root = self._strict.graph.root
            if "object" not in root.types or declared.get("type", "object") not in ("object", ["object"]):
                raise RegistryError('the root must have "type": "object"')
            marks = marked_paths(root)
        self.kinds: dict[str, Kind] = {**_marked_kinds(marks, kinds), **kinds}
        self._nested_kinds = python is not None and any("." in path for path in self.kinds)
        self.defaults = argument_defaults(root)
        everything = shape_of(possible([root]), root=True)
        self.is_argument: Callable[[str], bool] = everything.allows
        self._dates = [path for path, kind in self.kinds.items() if kind == "date"]
        self._plan_numbers([path for path, found in marks.items() if "decimal" in found])
        self._has_decimals = any("decimal" in s.get(KIND_KEYWORD, ()) for s in subschemas(declared))
        self.input_schema = _unmarked(self._as_shown(declared))
        self._lenient = Validator(self.input_schema) if self._dates else self._strict
        self.output_schema = None if output is None else _unmarked(deepcopy(output))
        with _reading("output"):
            self._output = None if output is None else Validator(output)
            hidden = marked_paths(self._output.graph.root, only=HIDDEN) if self._output else {}
            if python and python.output_schema and python.output_schema != output:
                hidden |= marked_paths(Graph(python.output_schema).root, only=HIDDEN)
        self.hidden_output = frozenset(hidden)

    def _plan_numbers(self, decimals: list[str]) -> None:
        """Notes, for each exact number, the form in which the tool declared that it takes it."""
        self._numbers: dict[str, Callable[[Json], Json] | None] = dict.fromkeys(decimals, as_decimal)
        for path, kind in self.kinds.items():
            types = types_at(self._nodes_at(self._strict.graph.root, path))
            fitting = {"amount": {"integer", "string"}, "secret": types, "sensitive": types}.get(
                kind, {"string"}
            )
            if types - {"array"} and not types & fitting:
                raise RegistryError(
                    f'kinds: "{path}" is {" or ".join(sorted(types))}, so it cannot be {kind}'
                )
            if kind == "amount" and "number" not in types and types & {"integer", "string"}:
                self._numbers[path] = None if "integer" in types else as_text
            elif kind == "amount":
                self._numbers[path] = as_decimal

    def _nodes_at(self, root: Node, path: str) -> tuple[Node, ...]:
        nodes = nodes_at([root], path)
        if nodes is None:
            raise RegistryError(f'kinds: there is no field "{path}". Arguments: {", ".join(self.defaults)}')
        return nodes

    def _written_at(self, graph: Graph, path: str) -> list[Schema]:
        origins = graph.document.origins
        return [origins[id(n.schema)] for n in self._nodes_at(graph.root, path) if id(n.schema) in origins]

    def _as_shown(self, declared: Schema) -> Schema:
        """A copy that shows no secret's default, and whose date fields take words.

        The declared rules are applied again to the resolved date.
        """
        schema = deepcopy(declared)
        hidden = [path for path, kind in self.kinds.items() if kind in HIDDEN]
        graph = Graph(schema) if self._dates or hidden else self._strict.graph
        for field in (field for path in hidden for field in self._written_at(graph, path)):
            for keyword in ("default", "examples", "example"):
                field.pop(keyword, None)
        for path in self._dates:
            written = self._written_at(graph, path)
            for field in written:
                if field.get("format", "date") != "date":
                    raise RegistryError(
                        f'kinds: "{path}" has the format {field["format"]}, so it is not a date'
                    )
                for keyword in ("format", "pattern", "minLength", "maxLength"):
                    field.pop(keyword, None)
            if written and _PHRASES not in (words := str(written[0].get("description", ""))):
                written[0]["description"] = f"{words} {_PHRASES}".strip()
        return schema

    def choices(self, name: str) -> list[str]:
        nodes = nodes_at([self._strict.graph.root], name) or ()
        if "string" in types_at(node for node in nodes if node.options is None):
            return []
        return [option for node in nodes for option in node.options or () if isinstance(option, str)]

    def changed(self, kinds: Mapping[str, Kind], output_schema: object = None) -> "Contract":
        declared, output = self._sources
        return Contract(declared, output if output_schema is None else output_schema, kinds, self._python)

    def validate(self, raw: object, limits: Limits, unquote: bool = False) -> Validated:
        return self._lenient.validate(read(raw, limits), limits, unquote)

    def bind(self, arguments: Arguments, today: Callable[[], datetime]) -> Arguments:
        if self._python and self._python.defaults:
            arguments = self._python.with_defaults(arguments)
        if self._nested_kinds:
            arguments = fill_defaults(self._strict.shape, arguments)
        if not (self._dates or self._numbers):
            return arguments
        bound = declared = bind_values(arguments, self._dates, self._numbers, today)
        for path, form in self._numbers.items():
            if form is as_text:
                declared = replace_at(declared, path, as_text)
        self._strict.check(declared)
        return bound

    def to_python(self, bound: Arguments, exact: bool) -> dict[str, object]:
        values: Arguments = deepcopy(bound) if exact else plain_copy(bound, keep_long=self._has_decimals)
        for path, form in self._numbers.items():
            if form:
                values = overlay(values, bound, path, form)
        return self._python.build(values, self.kinds) if self._python else values

    def dump(self, value: object) -> Json:
        # Declared fields are masked later, by path. Without any, this is the last place that sees types.
        plain = to_json(value, hide=not self.hidden_output)
        if self._output and (problems := self._output.output_problems(plain)):
            said = "; ".join(problem.removeprefix("arguments: ") for problem in problems[:5])
            raise InvalidOutput(f"The output does not fit the tool's schema: {said[:1000]}")
        return plain

    def restore(self, value: Json) -> object:
        return self._python.restore(value) if self._python else value


@contextmanager
def _reading(which: str) -> Iterator[None]:
    try:
        yield
    except RegistryError as error:
        raise RegistryError(f"{which} schema: {error}") from None
    except RecursionError:
        raise RegistryError(f"{which} schema: it is nested too deeply") from None


def _copy(schema: object, which: str) -> Schema:
    if not isinstance(schema, Mapping):
        raise RegistryError(f"{which} schema: it must be a JSON object, not {type(schema).__name__}")
    try:
        return cast(Schema, to_json(schema))
    except InvalidOutput as error:
        raise RegistryError(f"{which} schema: {error}") from None


def _unmarked(schema: Schema) -> Schema:
    for inner in subschemas(schema):
        inner.pop(KIND_KEYWORD, None)
    return schema


def _marked_kinds(marks: Mapping[str, set[str]], given: Mapping[str, Kind]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for path, found in marks.items():
        named = [kind for kind in KINDS if kind in found and not (kind == "sensitive" and "secret" in found)]
        if len(named) > 1 and path not in given:
            raise RegistryError(f'"{path}" has two kinds, {named[0]} and {named[1]}; a field can have one')
        if named:
            kinds[path] = named[0]
    return kinds
