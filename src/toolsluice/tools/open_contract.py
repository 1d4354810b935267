"""The contract of a tool that a host runs itself: any JSON object, and no schema library to import."""

from collections.abc import Callable, Mapping
from datetime import datetime

from toolsluice.errors import RegistryError
from toolsluice.tools.binding import as_decimal, bind_values, overlay, plain_copy
from toolsluice.tools.jsonable import to_json
from toolsluice.tools.limits import Limits
from toolsluice.tools.parsing import Validated, read
from toolsluice.tools.profile import Kind
from toolsluice.values import Arguments, Json


class OpenContract:
    output_schema = None
    hidden_output: frozenset[str] = frozenset()

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = dict(kinds)
        self.input_schema: dict[str, Json] = {"type": "object", "additionalProperties": True}
        self.defaults: dict[str, object] = {}
        self._dates = [path for path, kind in kinds.items() if kind == "date"]
        self._amounts = [path for path, kind in kinds.items() if kind == "amount"]

    def is_argument(self, name: str) -> bool:
        return True

    def choices(self, name: str) -> list[str]:
        return []

    def changed(self, kinds: Mapping[str, Kind], output_schema: object = None) -> "OpenContract":
        if output_schema is not None:
            raise RegistryError("a hosted tool has no output schema")
        return OpenContract(kinds)

    def validate(self, raw: object, limits: Limits, unquote: bool = False) -> Validated:
        return read(raw, limits)

    def bind(self, arguments: Arguments, today: Callable[[], datetime]) -> Arguments:
        return bind_values(arguments, self._dates, self._amounts, today)

    def to_python(self, bound: Arguments, exact: bool) -> dict[str, object]:
        values: Arguments = plain_copy(bound, keep_long=exact)
        for path in self._amounts:
            values = overlay(values, bound, path, as_decimal)
        return values

    def dump(self, value: object) -> Json:
        return to_json(value)

    def restore(self, value: Json) -> object:
        return value
