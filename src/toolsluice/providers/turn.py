"""One response of a model, and what came of it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from toolsluice.result import Result
from toolsluice.values import Json

Message: TypeAlias = Any  # a dict; typed loosely so that it joins a list of any SDK's message type


class Proposal(NamedTuple):
    """A call as the model wrote it: any field may hold anything, credentials too."""

    id: Json
    name: Json
    arguments: Json
    cut_off: bool = False


@dataclass(frozen=True)
class Turn:
    """Append `messages` to the conversation. The model has finished when `calls` is empty."""

    # What a model wrote is not masked, so it stays out of the repr, which ends up in logs.
    said: list[Message] = field(default_factory=list, repr=False)  # the model's own message
    answers: list[Message] = field(default_factory=list, repr=False)  # the results, for the model
    calls: tuple[Proposal, ...] = field(default=(), repr=False)
    results: tuple[Result, ...] = ()  # one for each call, in their order
    text: str = field(default="", repr=False)
    cut_off: bool = False  # a token limit, a filter or a fault ended the response

    @property
    def messages(self) -> list[Message]:
        return [*self.said, *self.answers]

    @property
    def pending(self) -> list[str]:
        """The ids of the requests that wait for a person, each once."""
        waiting = (r for r in self.results if r.code in ("approval_required", "stale_preview"))
        return list(dict.fromkeys(result.approval_id for result in waiting if result.approval_id))
