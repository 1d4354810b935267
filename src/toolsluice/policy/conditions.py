"""A rule's `when`: a CEL expression over `args`, `user` and `agent`."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from toolsluice.values import Arguments, Json

_TOO_LONG = "a number has too many digits to compare exactly"


class ConditionError(Exception):
    """The condition has no answer for these values."""


class Condition:
    """Compiled on first use, so that a cached policy loads without CEL."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._reads_user = bool(re.search(r"\buser\b", source))
        self.reads_agent = bool(re.search(r"\bagent\b", source))
        # Where every use of `args` names a field, only those fields are handed over: the rest may be large.
        uses = re.findall(r"\bargs\b(?:\.(\w+)\b(?!\s*\())?", source)
        self._fields = tuple(set(uses)) if all(uses) else None

    def verify(self) -> None:
        """Raise ValueError unless the source is a well-typed condition."""
        try:
            answer = _compile(self.source).return_type().name()
        except RuntimeError as error:
            raise ValueError(re.sub(r"^.*?<input>:|\s*\[INVALID_ARGUMENT\]$", "", str(error))) from None
        if answer not in ("BOOL", "DYN"):
            raise ValueError(f"it gives {answer.lower()}, not true or false")

    def holds(self, arguments: Arguments, user: Json, agent: str) -> bool:
        if self._fields is not None:
            arguments = {name: arguments[name] for name in self._fields if name in arguments}
        data = {"args": arguments, "user": user} if self._reads_user else {"args": arguments}
        if self.reads_agent:
            data["agent"] = agent  # type: ignore[assignment]
        decimals = set(_decimals(data))
        if not decimals:
            return self._evaluate(data)
        # CEL has no decimals. One that no float spells must give the same answer from both sides.
        answer = self._evaluate(_in_floats(data, -math.inf))
        merged = len(set(map(float, decimals))) < len(decimals)
        if merged or answer != self._evaluate(_in_floats(data, math.inf)):
            raise ConditionError(_TOO_LONG)
        return answer

    def _evaluate(self, data: Json) -> bool:
        try:
            value = _compile(self.source).eval(data=data).value()
        except (RuntimeError, ValueError, TypeError) as error:
            raise ConditionError(str(error)) from None
        if not isinstance(value, bool):  # CEL hands its errors back as values
            raise ConditionError(str(value))
        return value


@cache
def _compile(source: str) -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    table = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    variables = {"args": table, "user": table, "agent": cel.Type.STRING}
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()]).compile(source)


def _decimals(value: Json) -> Iterator[Decimal]:
    """On its way through the values it also refuses text that CEL would cut short."""
    for item in (*value, *value.values()) if isinstance(value, dict) else value:
        if isinstance(item, str):
            if "\0" in item:
                raise ConditionError("a text holds a NUL character")
        elif isinstance(item, Decimal):
            yield item
        elif isinstance(item, (dict, list)):
            yield from _decimals(item)


def _in_floats(value: Json, side: float) -> Json:
    if isinstance(value, dict):
        return {key: _in_floats(item, side) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_floats(item, side) for item in value]
    if isinstance(value, Decimal):
        if abs(value) >= 2**53:  # past here a float skips whole numbers
            if abs(value) >= 2**63 or value != int(value):
                raise ConditionError(_TOO_LONG)
            return int(value)
        near = float(value)
        return near if Decimal(repr(near)) == value else math.nextafter(near, side)
    return value
