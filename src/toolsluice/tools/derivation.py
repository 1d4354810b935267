"""Schemas from Python annotations, and Python values from validated JSON. The one user of pydantic."""

import base64
import inspect
import re
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.errors import PydanticUserError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, core_schema

from toolsluice.errors import Refusal, RegistryError, ToolError
from toolsluice.tools.binding import PLAIN_DECIMAL
from toolsluice.tools.dialect import Schema, subschemas
from toolsluice.tools.jsonable import BINARY_PREFIX, InvalidOutput, to_json
from toolsluice.tools.kinds import KIND_KEYWORD
from toolsluice.tools.nodes import Graph
from toolsluice.tools.parsing import invalid, spell
from toolsluice.tools.places import HIDDEN, marked_paths
from toolsluice.tools.profile import Kind
from toolsluice.tools.signatures import EMPTY, Signature
from toolsluice.values import Arguments, Json

_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        rules: Mapping[str, Any] = schema
        bounds = {
            word: rules[key] for key, word in {**_BOUNDS, "multiple_of": "multipleOf"}.items() if key in rules
        }
        text = {"pattern": PLAIN_DECIMAL} if self.mode == "validation" else {}
        return {"type": ["number", "string"], **text, **to_json(bounds), KIND_KEYWORD: ["decimal"]}

    def date_schema(self, schema: core_schema.DateSchema) -> Schema:
        return {"type": "string", "format": "date", KIND_KEYWORD: ["date"]}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Schema:
        # RFC 3339 demands an offset, which a Python datetime need not have.
        if schema.get("tz_constraint") == "aware":
            return {"type": "string", "format": "date-time"}
        return {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"}

    def time_schema(self, schema: core_schema.TimeSchema) -> Schema:
        return {"type": "string", "pattern": r"^\d\d:\d\d"}

    def generate(self, schema: core_schema.CoreSchema, mode: Any = "validation") -> Schema:
        generated = super().generate(schema, mode)
        for inner in subschemas(generated):
            inner.pop("title", None)
            if mode == "serialization" and inner.get("format") == "duration":
                del inner["format"]  # Python's durations have fractions and signs, RFC 3339's do not
        return generated


class PythonTypes:
    def __init__(
        self, signature: Signature, parameters: list[inspect.Parameter], notes: Mapping[str, str]
    ) -> None:
        # Fields get neutral names, so that an argument may be called `schema`, `copy` or `_id`.
        self._names = {f"field_{index}": parameter.name for index, parameter in enumerate(parameters)}
        fields: dict[str, Any] = {
            field: (
                Annotated[signature.resolve(p.annotation), Field(alias=p.name)],
                ... if p.default is EMPTY else p.default,
            )
            for field, p in zip(self._names, parameters, strict=True)
        }
        try:
            self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
            self._model.model_rebuild(_types_namespace=signature.names)
            self.input_schema = self._model.model_json_schema(schema_generator=_Generator)
        except (PydanticUserError, SchemaError, NameError, TypeError) as error:
            why = re.split(r"\. Set `|\n\n", str(error))[0]
            raise RegistryError(
                f"a parameter has no JSON form; is it meant to be Injected[...]? {why}"
            ) from None
        properties = self.input_schema["properties"]
        for name in self._names.values():
            if name not in properties:
                raise RegistryError(f'"{name}" has an alias or is left out of the schema; rename it instead')
            if name in notes:
                properties[name].setdefault("description", notes[name])
        self._validate = self._model.__pydantic_validator__.validate_python
        self.defaults = self._read_defaults()
        self._returns, self.output_schema = _output(signature)

    def _read_defaults(self) -> Arguments:
        """Those that JSON can say. A secret's default is shown nowhere."""
        root = Graph(self.input_schema).root
        hidden = {path.partition(".")[0] for path in marked_paths(root, only=HIDDEN)}
        for inner in subschemas(self.input_schema):
            if any(
                s.get("format") == "password" or HIDDEN & {*s.get(KIND_KEYWORD, ())}
                for s in subschemas(inner)
            ):
                inner.pop("default", None)
        defaults = {}
        for field, name in self._names.items():
            info = self._model.model_fields[field]
            if name in hidden:
                self.input_schema["properties"][name].pop("default", None)
            elif not info.is_required() and info.default_factory is None:
                try:
                    value = to_json(info.default)
                except InvalidOutput:
                    continue
                if root.properties[name].accepts(value) and not isinstance(info.default, bytes):
                    defaults[name] = value
        return defaults

    def with_defaults(self, arguments: Arguments) -> Arguments:
        missing = {name: value for name, value in self.defaults.items() if name not in arguments}
        return arguments | {k: deepcopy(v) if isinstance(v, dict | list) else v for k, v in missing.items()}

    def build(self, values: Arguments, kinds: Mapping[str, Kind]) -> dict[str, object]:
        try:
            # The schema has had its say on types. Lax mode is what builds a date or a model from JSON.
            built = vars(self._validate(values, strict=False))
        except ValidationError as error:
            hidden = {path.partition(".")[0] for path, kind in kinds.items() if kind in HIDDEN}
            raise invalid(
                [_problem(each, hidden) for each in error.errors(include_url=False)[:100]]
            ) from None
        except ToolError as error:
            raise invalid([str(error)]) from None
        except Exception as error:
            message = "The arguments could not be checked. Nothing ran, and the same call will fail again."
            raise Refusal(
                "invalid_arguments", message, cause=f"A validator raised {type(error).__name__}."
            ) from error
        return {name: built[field] for field, name in self._names.items()}

    def restore(self, value: Json) -> object:
        if self._returns is None:
            return value
        try:
            restored = self._returns.validate_python(deepcopy(value), strict=False)
        except Exception:  # masking, or the type's own validators, may stand in the way
            return value
        if isinstance(restored, bytes) and value.startswith(BINARY_PREFIX):
            return base64.b64decode(value.removeprefix(BINARY_PREFIX))
        return restored


@lru_cache(maxsize=1024)
def hidden_fields(kind: type) -> frozenset[str]:
    """For a model or dataclass that turns up where the return annotation did not announce it."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        schema = adapter.json_schema(mode="serialization", schema_generator=_Generator)
        return frozenset(marked_paths(Graph(schema).root, only=HIDDEN))
    except (PydanticUserError, SchemaError, NameError, RegistryError):
        # No schema to go by: the text of each annotation has to do.
        written = {
            name: hint for base in kind.__mro__ for name, hint in inspect.get_annotations(base).items()
        }
        return frozenset(
            n for n, hint in written.items() if re.search("Secret|Sensitive|KindMark", str(hint))
        )


def _output(signature: Signature) -> tuple[TypeAdapter[Any] | None, Schema | None]:
    if signature.declared.return_annotation is EMPTY:
        return None, None
    annotation = signature.resolve(signature.declared.return_annotation)
    if annotation in (Any, object):
        return None, None
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        adapter.rebuild(_types_namespace=signature.names)
        return adapter, adapter.json_schema(mode="serialization", schema_generator=_Generator)
    except (PydanticUserError, SchemaError, NameError) as error:
        why = re.split(r"\. Set `|\n\n", str(error))[0]
        raise RegistryError(f"the return type has no JSON form. {why}") from None


def _problem(error: Mapping[str, Any], hidden: set[str]) -> str:
    where = error["loc"]
    # A validator's own words may quote the value.
    if where and where[0] in hidden:
        return f"{spell(where)}: is not an accepted value"
    return f"{spell(where)}: {error['msg'].removeprefix('Value error, ')[:300]}"
