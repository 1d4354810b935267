"""What the gate keeps in a run's own state.

The SDK has no place for this but its approval records, which are saved and copied with every `RunState`.
"""

import json
from typing import Any, Generic, TypeVar

from agents import RunContextWrapper
from agents.run_context import _ApprovalRecord

from toolsluice.values import Json

T = TypeVar("T")

_KEY = "(toolsluice)"  # no tool can have this name


class _Note(Generic[T]):
    def __init__(self, default: T) -> None:
        self._default = json.dumps(default)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, notes: "Notes", owner: type) -> T:
        record = notes.context._approvals.get(_KEY) or _ApprovalRecord()
        value: T = json.loads(record.rejection_messages.get(self._name, self._default))
        return value

    def __set__(self, notes: "Notes", value: T) -> None:
        record = notes.context._approvals.setdefault(_KEY, _ApprovalRecord())
        record.rejection_messages[self._name] = json.dumps(value)


class Notes:
    turn = _Note("")  # an id of the model's latest response
    calls = _Note[list[Json]]([])  # the calls in it
    shown = _Note[dict[str, str | None]]({})  # by call id, the request that the run has paused for
    path = _Note[list[str]]([])  # the agents through which the conversation has come
    handed_off = _Note(False)  # since the model was last asked

    def __init__(self, context: RunContextWrapper[Any]) -> None:
        self.context = context
