"""Writes the `when` that fits a set of approved calls, and little else."""

import re
from decimal import Decimal

from toolsluice.output.masking import MARK
from toolsluice.tools.fields import steps
from toolsluice.tools.tool import Tool
from toolsluice.values import Arguments, Json, canonical, dumps

_WITHOUT_EFFECTS = ("date", "secret", "sensitive")
_FIELD_NAME = re.compile(r"(?!(?:in|true|false|null)$)[A-Za-z_][A-Za-z0-9_]*")


def with_effects(tool: Tool, arguments: Arguments) -> Arguments:
    """The arguments that say what a call would touch."""
    fields = (field for field, kind in tool.kinds.items() if kind not in _WITHOUT_EFFECTS)
    return {key: arguments[key] for field in fields for key, _ in steps(arguments, field)}


def fitting(calls: list[Arguments]) -> tuple[str, tuple[str, ...]]:
    """The condition, and the arguments that it leaves free. All the calls have the same keys.

    A condition that cannot be evaluated denies, so each term first asks whether its argument is there.
    """
    terms, free = [], []
    for name in calls[0]:
        plain = _FIELD_NAME.fullmatch(name)
        field = f"args.{name}" if plain else f"args[{dumps(name)}]"
        if limit := _limit(field, [call[name] for call in calls]):
            terms += [f"has({field})" if plain else f"{dumps(name)} in args", limit]
        else:
            free.append(name)
    no_others = f"args.all(key, key in {dumps(list(calls[0]))})" if free else f"size(args) == {len(calls[0])}"
    return " && ".join([*terms, no_others]), tuple(free)


def _limit(field: str, values: list[Json]) -> str | None:
    distinct = list({canonical(value): value for value in values}.values())
    if MARK in dumps(distinct):
        return None
    if len(distinct) == 1:
        return f"{field} == {dumps(distinct[0])}"
    if 2 * len(distinct) <= len(values):
        return f"{field} in {dumps(distinct)}"
    if all(type(value) in (int, float, Decimal) for value in distinct):
        return f"type({field}) in [int, double] && {field} >= {min(distinct)} && {field} <= {max(distinct)}"
    return None
