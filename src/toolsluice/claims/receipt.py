"""What really happened, for the application to show."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from toolsluice.output.visible import visible
from toolsluice.values import Json, dumps

State: TypeAlias = Literal[
    "done", "refused", "failed", "waiting", "denied", "expired", "unknown", "undone", "rehearsed"
]

IN_WORDS: dict[State, str] = {
    "done": "Done",
    "refused": "Refused",
    "failed": "Failed",
    "waiting": "Waiting, not run",
    "denied": "Denied by a person",
    "expired": "Not approved in time",
    "unknown": "Outcome unknown",
    "undone": "Undone",
    "rehearsed": "Dry run only",
}
_VALUE_CHARS = 80
_MOST_ARGUMENTS = 8


class Line(NamedTuple):
    """One call, in its latest state. It is masked, and `str` gives one line that is safe to print."""

    id: str  # its trace id, and its approval id if it has one
    tool: str
    state: State
    arguments: Json  # text, if they were too long for the log or could not be read
    changes: bool  # it is not a mere read
    code: str | None  # of its last result
    session: str
    agent: str | None
    time: float  # when it was first made
    earlier: bool  # it was first made before the user last spoke

    def call(self) -> str:
        if not isinstance(self.arguments, dict):
            return visible(f"{self.tool}({_short(self.arguments or '')})")
        shown = [f"{_short(name)}={_short(dumps(value))}" for name, value in self.arguments.items()]
        if len(shown) > _MOST_ARGUMENTS:
            shown[_MOST_ARGUMENTS:] = ["..."]
        return visible(f"{self.tool}({', '.join(shown)})")

    def __str__(self) -> str:
        return f"{IN_WORDS[self.state]}: {self.call()}"


@dataclass(frozen=True)
class Receipt:
    """Calls, oldest first. `str` gives plain text for the user."""

    lines: tuple[Line, ...]
    since_user: bool = False

    @property
    def changes(self) -> "Receipt":
        """Without the reads."""
        return Receipt(tuple(line for line in self if line.changes), self.since_user)

    def __iter__(self) -> Iterator[Line]:
        return iter(self.lines)

    def __len__(self) -> int:
        return len(self.lines)

    def __str__(self) -> str:
        lines = (f"{line} (an earlier call)" if self.since_user and line.earlier else line for line in self)
        return "\n".join(map(str, lines)) or "Nothing was done."


def _short(text: str) -> str:
    return text if len(text) <= _VALUE_CHARS else f"{text[:_VALUE_CHARS]}..."
