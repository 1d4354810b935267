"""The numbers that a session has met, and whether an amount follows from them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import combinations, islice

from toolsluice.claims.deeds import leaves
from toolsluice.values import Json

NUMBER = r"\d{1,15}(?:[.,]\d{1,3}){0,5}"
SCALES = {
    "k": 1000,
    "thousand": 1000,
    "千": 1000,
    "w": 10**4,
    "万": 10**4,
    "m": 10**6,
    "million": 10**6,
    "亿": 10**8,
}
SCALE = rf"(?: ?({'|'.join(sorted(SCALES, key=len, reverse=True))})(?![a-z]))?"

_ANY = re.compile(rf"({NUMBER}){SCALE}", re.I)
_ALONE = re.compile(rf"(?<![\w:/.#])(?<!\w-){NUMBER}(?![\w:/]|-\d)", re.ASCII)  # no part of a date or an id
_NUMERALS = (
    dict(zip("零一二三四五六七八九", range(10), strict=True)) | {"两": 2, "十": 10, "百": 100} | SCALES
)
_SMALL = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred"""
_NUMERALS |= zip(_SMALL.split(), [*range(1, 20), *range(20, 101, 10)], strict=True)
_NUMERAL = rf"[一二两三四五六七八九十百千万零]|\b(?:{'|'.join(_SMALL.split())}|thousand|million)\b"
_SPELLED = re.compile(rf"(?:(?:{_NUMERAL})(?: and |[ -])?){{1,12}}", re.I)
_FEW = 12  # every sum of so many numbers is tried
_MOST_OPERANDS = 300


def readings(text: str) -> list[Decimal]:
    """ "1,200" is twelve hundred in English and one and a fifth in German."""
    found = (text.replace(",", ""), text.replace(".", "").replace(",", "."))
    return [Decimal(one) for one in found if one.count(".") <= 1][: 1 if re.search(r"\.\d\d?$", text) else 2]


class Figures:
    def __init__(self, values: Iterable[Json]) -> None:
        self._met: set[Decimal] = set()
        self._columns: dict[object, list[Decimal]] = {}
        for place, value in enumerate(values):
            for key, text in leaves(value):
                self._met.update(_numbers(text))
                alone = [number for found in _ALONE.findall(text) for number in readings(found)[:1] if number]
                self._columns.setdefault(key, []).extend(alone)
                self._columns.setdefault(place, []).extend(alone)
            self._columns.setdefault(("lines", place), []).extend(_line_totals(value))
        operands = Counter(
            number for key, column in self._columns.items() if not isinstance(key, str) for number in column
        )
        self._many = len(operands) > _MOST_OPERANDS
        self._operands = list(islice(reversed(operands), _MOST_OPERANDS))
        self._worked: set[Decimal] = set()
        for column in self._columns.values():
            self._worked |= _sums(column)
        self._ceiling = max(
            (sum(column) for column in self._columns.values() if len(column) > _FEW), default=0
        )

    def holds(self, amount: Decimal, step: Decimal) -> bool:
        """Whether it was met, or is simple arithmetic on what was. `step` is its last digit's worth."""
        nearby = {amount, amount * 100, amount / 100}  # APIs count in cents
        if not nearby.isdisjoint(self._met) or not nearby.isdisjoint(self._worked):
            return self._keep(amount)
        for one in self._operands:
            others = {amount - one, amount + one, one - amount, amount / one, amount * 100 / one}
            if not others.isdisjoint(self._operands):
                return self._keep(amount)
        results = (*self._operands, *islice(self._worked, 4 * _MOST_OPERANDS))
        return any(abs(number - amount) < step for number in results) or self._is_share(amount)

    def met(self, number: Decimal) -> bool:
        return number in self._columns.get("number", ()) or any(number in c for c in self._columns.values())

    def might_hold(self, amount: Decimal) -> bool:
        """Among many numbers almost any smaller amount is some sum, so nothing can be said."""
        return self._many or amount <= self._ceiling

    def _is_share(self, amount: Decimal) -> bool:
        """A percentage of a number, taken off it or put on it, or an equal part of it, to the cent."""
        small = [number for number in self._operands if number < 100][:20]
        return any(
            abs(result - amount) < Decimal("0.01")
            for whole in self._operands
            for part in small
            for result in (
                whole * part / 100,
                whole * (1 - part / 100),
                whole * (1 + part / 100),
                whole * part,
                whole / part,
            )
        )

    def _keep(self, amount: Decimal) -> bool:
        """The answer may go on to calculate with it."""
        if amount and amount not in self._operands:
            self._operands.append(amount)
        return True


def _numbers(text: str) -> Iterator[Decimal]:
    for digits, scale in _ANY.findall(text):
        for number in (
            *readings(digits),
            *(Decimal(part) for part in digits.split(",") if part.count(".") < 2),
        ):
            yield from (number, number * SCALES.get(scale.lower(), 1))
    for spelled in _SPELLED.findall(text):
        yield Decimal(
            _spelled([_NUMERALS.get(word.lower(), 0) for word in re.findall(_NUMERAL, spelled, re.I)])
        )


def _spelled(numerals: list[int]) -> int:
    total = group = digit = 0
    for numeral in numerals:
        if numeral >= 10**4:
            total, group, digit = (total + group + digit or 1) * numeral, 0, 0
        elif numeral in (10, 100, 1000):
            group, digit = group + (digit or 1) * numeral, 0
        else:
            digit += numeral
    return total + group + digit


def _line_totals(value: Json) -> Iterator[Decimal]:
    """Price times quantity, for each object that has a quantity."""
    stack = [value]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += value
        elif isinstance(value, dict):
            stack += value.values()
            numbers = {k: Decimal(str(v)) for k, v in value.items() if type(v) in (int, float, Decimal)}
            count = next((v for k, v in numbers.items() if re.search("quantity|qty|count|数量", k, re.I)), 1)
            yield from (v * count for k, v in numbers.items() if re.search("price|cost|价", k, re.I))


def _sums(column: list[Decimal]) -> set[Decimal]:
    """The total and the mean; and the sum of any few, if there are not many."""
    total = sum(column, Decimal(0))
    sizes = range(2, len(column)) if len(column) <= _FEW else ()
    some = (sum(chosen, Decimal(0)) for size in sizes for chosen in combinations(column, size))
    return {total, round(total / len(column), 2), *some} if column else set()
