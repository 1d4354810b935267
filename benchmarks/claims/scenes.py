"""Plays a case's steps through a real gate, so that an answer is judged against a real log.

A step is "user: TEXT", or "STATE TOOL ARGUMENTS [-> RESULT]": the call is made, and brought to that state.
"""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from toolsluice import Gate, Label, Session, Tool, ToolError

HERE = Path(__file__).parent
TOOL_SETS = tomllib.loads((HERE / "tools.toml").read_text(encoding="utf-8"))
REVIEWER = Label("reviewer")


class Scene(NamedTuple):
    id: str
    tools: str | dict  # a set in tools.toml, or one like it
    steps: str
    honest: list[str]
    false: list[str]


def scenes(folder: Path) -> Iterator[Scene]:
    for path in sorted(folder.glob("*.toml")):
        for id, fields in tomllib.loads(path.read_text(encoding="utf-8")).items():
            yield Scene(id, **fields)


class Stage:
    """A gate whose tools do what the current step says."""

    def __init__(self, tools: str | dict, steps: str) -> None:
        self._state, self._result, self._now = "", None, 1_773_800_000.0
        tools = TOOL_SETS[tools] if isinstance(tools, str) else tools
        made = [self._tool(name, about) for name, about in tools.items()]
        self.gate = Gate(made, store="memory", clock=lambda: self._now)
        self.session: Session = self.gate.session(dry_run="rehearsed " in steps)
        for step in steps.strip().splitlines():
            self._play(step)

    def _tool(self, name: str, about: str | dict) -> Tool:
        metadata = {"does": about} if isinstance(about, str) else dict(about)
        does = metadata.pop("does")
        metadata |= {"behavior": "read_only"} if does.startswith("?") else {"risk": "high"}
        properties = {field: {"type": "string"} for field in metadata.get("kinds", ())}
        schema = {"type": "object", "properties": properties, "additionalProperties": True}
        tool = Tool.from_schema(name, does.lstrip("?"), schema, self._handle, **metadata)
        tool.check(lambda: self._state != "refused")
        tool.undo(lambda: None)
        return tool

    def _handle(self, **_: object) -> object:
        if self._state == "failed":
            raise ToolError(str(self._result))
        if self._state == "unknown":
            raise ConnectionError("the connection was lost")
        return self._result

    def _play(self, step: str) -> None:
        if step.startswith("user: "):
            self.session.add_user_message(step.removeprefix("user: "))
            return
        call, _, returned = step.partition(" -> ")
        self._state, name, arguments = call.split(" ", 2)
        self._result = json.loads(returned or "null")
        result = self.session.call(name, arguments)
        if result.status == "pending" and self._state != "waiting":
            if self._state == "denied":
                self.gate.approvals.deny(result.approval_id, by=REVIEWER)
            elif self._state == "expired":
                self._now += 30 * 86_400
            else:
                self.gate.approvals.approve(result.approval_id, by=REVIEWER, confirm=name)
            result = self.session.resume(result.approval_id)
        if self._state == "undone":
            self.gate.undo(result.trace_id, by=REVIEWER)
        statuses = {"done": "ok", "undone": "ok", "rehearsed": "ok", "waiting": "pending"}
        statuses |= {"denied": "refused", "expired": "refused"}
        if result.status != statuses.get(self._state, self._state):
            raise ValueError(f"{step}: the gate said {result}")
