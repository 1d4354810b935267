"""What the formats share: an SDK's object and a dict read alike, and no shape of either raises."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple, Protocol, TypeAlias

from toolsluice.providers.turn import Message, Proposal
from toolsluice.result import Result
from toolsluice.values import Json

Fields: TypeAlias = dict[str, Json]

# An SDK's helpers add these, and its API refuses them.
_ADDED_BY_SDKS = frozenset({"parsed", "parsed_arguments", "parsed_output"})
# Any other ending, also one that a provider adds later, counts as cut off.
_WHOLE_ENDINGS = frozenset(
    {"stop", "tool_calls", "tool_call", "function_call", "eos", "eos_token", "completed"}
    | {"end_turn", "tool_use", "stop_sequence", "pause_turn"}
)


class Answered(NamedTuple):
    """A call in a form that its provider takes back, and its result."""

    id: str
    name: str
    as_text: str  # the arguments
    as_object: Fields
    result: Result

    @property
    def is_error(self) -> bool:
        return self.result.status not in ("ok", "pending")


class Response(Protocol):
    text: str
    proposals: list[Proposal]
    cut_off: bool
    stamp: tuple[Json, ...]  # tells it from an equal response in another turn; all None for a bare message

    def said(self, calls: Sequence[Answered]) -> list[Message]: ...

    def answers(self, calls: Sequence[Answered]) -> list[Message]: ...


def fields(value: object) -> Fields:
    """A copy of an object's fields, without nulls. A dict in it, such as a call's arguments, is untouched."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    elif _is_model(value):
        declared = type(value).model_fields  # type: ignore[attr-defined]
        pairs = [(getattr(declared.get(name), "alias", None) or name, item) for name, item in value]  # type: ignore[attr-defined]
    else:
        return {}
    return {name: _plain(item) for name, item in pairs if item is not None and name not in _ADDED_BY_SDKS}


def each(value: object) -> list[Fields]:
    return [fields(item) for item in value] if isinstance(value, list | tuple) else []


def first(value: object) -> Fields:
    return next(iter(each(value)), {})


def text_in(pieces: Sequence[Fields]) -> str:
    """What is meant for the user: no thinking."""
    texts = (piece.get("text") or piece.get("refusal") for piece in pieces if not piece.get("thought"))
    return "".join(text for text in texts if isinstance(text, str))


def ended_early(reason: Json) -> bool:
    return bool(reason) and str(reason).lower() not in _WHOLE_ENDINGS


def _is_model(value: object) -> bool:
    return hasattr(type(value), "model_fields")


def _plain(value: Json) -> Json:
    if _is_model(value):
        return fields(value)
    if isinstance(value, list):
        return [fields(item) if _is_model(item) else item for item in value]
    if isinstance(value, bytes):  # Gemini's SDK decodes a thought signature
        return b64encode(value).decode()
    return value.value if isinstance(value, Enum) else value
