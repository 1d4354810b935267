"""The chart of calls and prompts. The database does the counting."""

from collections.abc import Sequence
from typing import NamedTuple

from toolsluice.store.audit import AuditLog


class Span(NamedTuple):
    label: str
    bars: int
    step: int  # seconds


SPANS = {
    "hour": Span("Last hour", 30, 120),
    "day": Span("24 hours", 24, 3600),
    "week": Span("7 days", 28, 6 * 3600),
    "month": Span("30 days", 30, 86400),
}


class Bar(NamedTuple):
    start: float
    calls: int
    prompts: int  # those of the calls that asked a person


class Chart(NamedTuple):
    bars: list[Bar]
    calls: int
    prompts: int
    top: int  # the value at the top of the scale


def chart(log: AuditLog, tenants: Sequence[str | None] | None, span: str, now: float) -> Chart:
    _, count, step = SPANS[span]
    since = (now // step - count + 1) * step
    counted = log.activity(since, step, tenants)
    bars = [Bar(since + number * step, *counted.get(number, (0, 0))) for number in range(count)]
    totals = sum(bar.calls for bar in bars), sum(bar.prompts for bar in bars)
    return Chart(bars, *totals, _round_up(max(bar.calls for bar in bars)))


def _round_up(highest: int) -> int:
    """A round number whose half is whole."""
    unit: int = 10 ** (len(str(highest)) - 1)
    return next(factor * unit for factor in (2, 4, 6, 8, 10) if factor * unit >= highest)
