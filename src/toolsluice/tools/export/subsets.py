"""The part of JSON Schema that each provider takes."""

import re
from collections.abc import Callable, Mapping
from math import inf
from typing import NamedTuple

from toolsluice.values import Json

# An escape that not every engine knows, a lookaround, flag or named group, or a class within a class.
_EXOTIC = re.compile(r"\\[^dDwWsSnrt\W]|\(\?[^:]|\[\[|\[:")
_MOST_REPEATS = 32
_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})


class Subset(NamedTuple):
    keywords: Mapping[str, Callable[[Json], bool]]  # those that it takes, each with a test of the value
    strict: bool = False  # every value has a type, and every object is closed
    all_required: bool = False  # null stands for a field that is left out
    references: bool = True
    required_cycles: bool = True
    argument_name: str = r"(?s).*"
    limits: Mapping[str, float] = {}

    def takes(self, keyword: str, value: Json) -> bool:
        return keyword in self.keywords and self.keywords[keyword](value)

    def most(self, what: str) -> float:
        return self.limits.get(what, inf)


def is_literal(text: str) -> bool:
    """Whether OpenAI's strict mode takes this as an enum value or a field's name."""
    return not re.search(r'["\\\x00-\x1f]', text)


def _is_portable(pattern: str) -> bool:
    if _EXOTIC.search(pattern.replace("\\\\", "")):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return True


def _is_simple(pattern: str) -> bool:
    """Whether a decoder can follow it. Decoders disagree on what a pattern without anchors means."""
    repeats = [int(n) for counts in re.findall(r"\{([\d,]+)\}", pattern) for n in counts.split(",") if n]
    anchored = pattern.startswith("^") and pattern.endswith("$")
    return anchored and max(repeats, default=0) <= _MOST_REPEATS and _is_portable(pattern)


def _scalars(options: list[Json]) -> bool:
    return not any(isinstance(option, dict | list) for option in options)


def _always(*keywords: str) -> dict[str, Callable[[Json], bool]]:
    return dict.fromkeys(keywords, lambda _: True)


_COUNTS = _always("minimum", "maximum", "minItems", "maxItems")
_NUMBERS = _always("exclusiveMinimum", "exclusiveMaximum", "multipleOf")

LOOSE = Subset(
    {
        **_COUNTS,
        **_NUMBERS,
        **_always(
            "enum", "format", "minLength", "maxLength", "uniqueItems", "minProperties", "maxProperties"
        ),
        "pattern": _is_portable,
    }
)

OPENAI_STRICT = Subset(
    {
        **_COUNTS,
        **_NUMBERS,
        "enum": lambda options: _scalars(options) and all(is_literal(str(option)) for option in options),
        "format": _FORMATS.__contains__,
        "pattern": _is_simple,
    },
    strict=True,
    all_required=True,
    limits={
        "levels": 10,
        "fields": 5000,
        "enum values": 1000,
        "characters of names and values": 120_000,
        "characters in an enum of over 250 values": 15_000,
    },
)

# Strict or not, one other name among the arguments makes the API refuse the whole request.
ANTHROPIC_LOOSE = LOOSE._replace(argument_name=r"[A-Za-z0-9_.-]{1,64}")

# For one request, all strict tools together.
ANTHROPIC_BUDGET = {"strict tools": 20, "optional fields": 24, "unions": 16}

ANTHROPIC_STRICT = ANTHROPIC_LOOSE._replace(
    keywords={
        "enum": _scalars,
        "format": (_FORMATS | {"uri"}).__contains__,
        "pattern": _is_simple,
        "minItems": (0, 1).__contains__,
    },
    strict=True,
    # Written out, a shared type counts each time, which cannot be less than the API counts.
    references=False,
    limits={**ANTHROPIC_BUDGET, "fields": 5000},
)

GEMINI = Subset(
    {
        **_COUNTS,
        "enum": lambda options: _scalars(options) and not any(o == "" or type(o) is bool for o in options),
        "format": {"date-time", "date", "time"}.__contains__,
    },
    required_cycles=False,
)
