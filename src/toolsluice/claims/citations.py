"""Finds the ids and amounts in an answer that nothing in the session held."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple
from unicodedata import normalize

from toolsluice.claims.deeds import leaves
from toolsluice.claims.figures import NUMBER, SCALE, SCALES, Figures, readings
from toolsluice.claims.past import Past
from toolsluice.claims.prose import Clause
from toolsluice.claims.reading import hedged
from toolsluice.output.masking import MARK
from toolsluice.values import Json

MOST_VALUES = 200

_CODES = "USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|HKD|INR"
_AMOUNT = re.compile(
    rf"(?:[$€£¥₹]|\b(?:{_CODES})) ?({NUMBER}){SCALE}"
    rf"|(?<![\d.,])({NUMBER}){SCALE} ?(?:€|(?:{_CODES}|dollars?|euros?|pounds|yuan)\b|[美欧日港]?元|块钱)"
    rf"|(?:total|balance|amount|金额|余额|合计)(?: is| of|为|是)? ?(\d[\d,]{{0,15}}\.\d\d)()(?![\d%])",
    re.I | re.ASCII,
)
_TOKEN = re.compile(r"#?[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*")
_NAMED = re.compile(
    r"\b(?:id|number|no|ref|reference|code|confirmation|tracking|ticket|order|commit|hash)\b|[号码]", re.I
)
_NO_ID = re.compile(
    r"(?:utf|iso|sha|md|aes|rsa|rfc|cve|cwe|pep|http|tls|ieee|ecma|es|gpt|covid|ansi|gb|cp|windows|x86|ipv|u?int|float"
    r"|base|v|ed|[ef])[-_]?\d[\d_-]*|\d+(?:-?[a-z]{1,8})?(?<![0-9a-f]{7})|\d{4}-\d\d(?:-\d\d)?(?:t\d+)?|\d{1,4}-\d{1,4}"
    r"|#[0-9a-f]{6}|#\d{1,2}|(?:19|20)\d\d[01]\d[0-3]\d",
    re.I,
)
_ROUGHLY = re.compile(
    r"\b(?:about|around|roughly|approx\w*|nearly|over|under|up to|at least|typically|usually|often|estimated?"
    r"|example|like|such as|e\.g)\b|[~≈约]|大概|左右|将近|超过|一般|通常|例如|比如",
    re.I,
)
_PERSONAL = re.compile(r"\b(?:your?|i|we)\b|[您你已]", re.I)
_INCOMPLETE = re.compile(r"\[cut from \d+ characters\]$| \[cut\]$|\n\[truncated: \d+ of")


class Citation(NamedTuple):
    value: str
    kind: Literal["id", "amount"]
    clause: Clause
    certain: bool  # False if what the log left out might have held it


def unfounded(clauses: Iterable[Clause], past: Past, context: list[str], admits: bool) -> Iterator[Citation]:
    evidence, seen = _Evidence(past, context, admits), set()
    for clause in clauses:
        if hedged(clause) or _ROUGHLY.search(clause.text):
            continue
        in_general = not past.calls and not _PERSONAL.search(clause.sentence[:400])
        for match in () if in_general else _AMOUNT.finditer(clause.text):
            if match[0] not in seen:
                seen.add(match[0])
                digits, scale = next(
                    pair for pair in zip(match.groups()[::2], match.groups()[1::2], strict=True) if pair[0]
                )
                held = None if len(seen) > MOST_VALUES else evidence.has_amount(digits, scale or "")
                if not held:
                    yield Citation(match[0], "amount", clause, held is False and evidence.whole)
        for token in _ids(clause, in_general):
            if token not in seen:
                seen.add(token)
                held = None if len(seen) > MOST_VALUES else evidence.has_id(token)
                if not held:
                    yield Citation(token, "id", clause, held is False and evidence.whole)


def _ids(clause: Clause, in_general: bool) -> Iterator[str]:
    named = _NAMED.search(clause.sentence[:400])
    for token in _TOKEN.findall(_AMOUNT.sub(" ", clause.text)):
        digits = sum(map(str.isdigit, token))
        if not digits or len(token) > 128:
            continue
        if token.isdigit():
            is_id = named and (
                digits >= 9 or (digits >= 5 and not _NO_ID.fullmatch(f"{token}-")) and digits != 8
            )
        elif _NO_ID.fullmatch(token):
            continue
        else:
            is_hash = re.fullmatch(r"[0-9a-f]{7,}", token) and digits >= 2
            is_key = re.fullmatch(r"[A-Z]{2,10}-\d+|#\d+", token)
            is_code = named and len(token) >= 6 and (token.isupper() or digits >= 3)
            is_id = is_code or (not in_general and (is_hash or is_key or digits >= 5))
        if is_id:
            yield token


class _Evidence:
    """What the model was shown, or passed to a call that ran. Read only if the answer cites something."""

    def __init__(self, past: Past, context: list[str], admits: bool) -> None:
        # An answer that owns up to a call that did not run may say what that call asked for.
        sent = [made.line.arguments for made in past.calls if admits or made.line.state == "done"]
        self._given: list[Json] = [*past.said, *sent]
        results = (result for made in past.calls for result in made.results)
        self._values: list[Json] = [*context, *past.around, *self._given, *results]

    @cached_property
    def whole(self) -> bool:
        """The log cuts long values, and masks some that the model saw or wrote in clear."""
        cut = any(isinstance(value, str) and _INCOMPLETE.search(value) for value in self._values)
        return not cut and not any(MARK in text for _, text in leaves(self._given))

    @cached_property
    def _figures(self) -> Figures:
        return Figures(self._values)

    @cached_property
    def _text(self) -> str:
        return _bare("|".join(_pieces(self._values)))

    def has_amount(self, digits: str, scale: str) -> bool | None:
        """None if it cannot be told."""
        times = SCALES.get(scale.lower(), 1)
        amounts = [
            (one * times, Decimal(1).scaleb(int(one.as_tuple().exponent)) * times) for one in readings(digits)
        ]
        if any(self._figures.holds(amount, step) for amount, step in amounts):
            return True
        return None if not amounts or self._figures.might_hold(amounts[0][0]) else False

    def has_id(self, token: str) -> bool:
        """A hash may be shortened, and a bare number may be given a prefix, as in "PR-482"."""
        number = re.fullmatch(r"[A-Za-z]{0,10}[#-](\d+)", token)
        return _bare(token) in self._text or bool(number and self._figures.met(Decimal(number[1])))


def _pieces(values: list[Json]) -> Iterator[str]:
    stack = list(values)
    while stack:
        value = stack.pop()
        if isinstance(value, dict):
            stack += (*value, *value.values())
        elif isinstance(value, list):
            stack += value
        else:
            yield str(value)


def _bare(text: str) -> str:
    return re.sub(r"[-_# ]", "", normalize("NFKC", text).lower())
