"""A reviewer's words as changes to a review."""

from collections.abc import Iterable
from typing import Any

import msgspec

from toolsluice.errors import GateError
from toolsluice.policy.importers.jsonc import read_settings
from toolsluice.policy.layers import choice
from toolsluice.tools.profile import BEHAVIORS, KINDS, RISKS
from toolsluice.vetting.lock import Review


def edited(review: Review, edits: Iterable[tuple[str, str]]) -> Review:
    """Each edit is an option of `tools review` and its text. Raises GateError."""
    for what, text in edits:
        try:
            review = msgspec.structs.replace(review, **_change(review, what, text.strip()))
        except ValueError as error:
            raise GateError(f"{what} {text}: {error}") from None
    return review


def _change(review: Review, what: str, text: str) -> dict[str, Any]:
    if not text:
        raise ValueError("it is empty.")
    field, _, value = (part.strip() for part in text.partition("="))
    match what:
        case "risk":
            return {"risk": choice("the risk", text, RISKS)}
        case "behavior":  # the risk follows it, unless a later edit states one
            behavior = choice("the behavior", text, BEHAVIORS)
            tags = tuple(tag for tag in review.tags if (tag, behavior) != ("write", "read_only"))
            return {"behavior": behavior, "risk": None, "tags": tags}
        case "tags":
            return {"tags": tuple(sorted(set(text.lower().replace(",", " ").split()) - {"none"}))}
        case "kind":
            kind = choice("write ARGUMENT=KIND. The kind", value, (*KINDS, "none"))
            return {"kinds": {f: k for f, k in (review.kinds | {field: kind}).items() if k != "none"}}
        case "limit":
            return {"limits": {**review.limits, field: _limit(review.limits.get(field), value)}}
        case "example":
            example = read_settings(text) if text.startswith("{") else text
            return {"examples": (*(known for known in review.examples if known != example), example)}
    return {"description": text}


def _limit(earlier: object, text: str) -> dict[str, Any] | bool:
    if text.lower() == "false":
        return False
    if not text.startswith("{"):
        raise ValueError('write ARGUMENT=false, or limits as in count={"maximum": 20}.')
    return (earlier if isinstance(earlier, dict) else {}) | read_settings(text)
