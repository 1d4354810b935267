"""Gives dates and amounts their one exact form."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from functools import partial

from toolsluice.tools.fields import replace_at
from toolsluice.tools.parsing import INTEGERS, invalid
from toolsluice.values import Arguments, Json, number

PLAIN_DECIMAL = r"^-?[0-9]{1,100}(\.[0-9]{1,100})?$"


def bind_values(
    arguments: Arguments, dates: Iterable[str], numbers: Iterable[str], today: Callable[[], datetime]
) -> Arguments:
    problems: list[str] = []
    now = today() if dates else None  # read once, so that midnight cannot fall between two dates
    for path in dates:
        arguments = replace_at(arguments, path, partial(_absolute, path, now, problems))
    for path in numbers:
        arguments = replace_at(arguments, path, partial(_exact, path, problems))
    if problems:
        raise invalid(problems)
    return arguments


def _absolute(path: str, now: datetime | None, problems: list[str], value: Json) -> Json:
    from toolsluice.tools import dates

    if not isinstance(value, str) or now is None:
        return value
    try:
        return dates.resolve(value, now).isoformat()
    except dates.Unclear as question:
        problems.append(f"{path}: the date is unclear. Do not guess; ask the user: {question}")
        return value


def _exact(path: str, problems: list[str], value: Json) -> Json:
    if value is None or type(value) in (int, float, Decimal):
        return value
    if not isinstance(value, str) or not re.fullmatch(PLAIN_DECIMAL, value):
        problems.append(f'{path}: must be a number or a plain decimal such as "19.90", with no unit or comma')
        return value
    if "." in value:
        return number(value)
    if int(value) not in INTEGERS:
        problems.append(f"{path}: an integer must fit in 64 bits")
    return int(value)


def as_decimal(value: Json) -> Json:
    return Decimal(str(value)) if type(value) in (int, float) else value


def as_text(value: Json) -> Json:
    return f"{Decimal(str(value)):f}" if type(value) in (int, float, Decimal) else value


def plain_copy(value: Json, *, keep_long: bool = False) -> Json:
    """A deep copy with floats for Decimals; with `keep_long`, only where a float loses no digit."""
    if type(value) is dict:
        return {key: plain_copy(item, keep_long=keep_long) for key, item in value.items()}
    if type(value) is list:
        return [plain_copy(item, keep_long=keep_long) for item in value]
    if type(value) is Decimal and not (keep_long and Decimal(repr(float(value))) != value):
        return float(value)
    return value


def overlay(plain: Json, exact: Json, path: str, change: Callable[[Json], Json]) -> Json:
    """`plain`, with each value at `path` made by `change` from its twin in `exact`."""
    twins: list[Json] = []
    replace_at(exact, path, twins.append)
    each = iter(twins)
    return replace_at(
        plain, path, lambda value: value if type(twin := next(each)) in (dict, list) else change(twin)
    )
