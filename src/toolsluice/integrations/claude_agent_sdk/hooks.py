"""The host's events. Its own tools go the way of the command-line hook; the gate runs in-process ones."""

import json
from asyncio import to_thread
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from claude_agent_sdk import (
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from claude_agent_sdk.types import CanUseTool

from toolsluice import replies
from toolsluice.approvals.terms import Terms
from toolsluice.hooks.claude_code import respond
from toolsluice.hooks.hosted import subagent, text
from toolsluice.integrations.calls import Proposal
from toolsluice.integrations.claude_agent_sdk import asking
from toolsluice.integrations.claude_agent_sdk.servers import Admitted
from toolsluice.integrations.door import Door, nested
from toolsluice.result import Result
from toolsluice.session import Session
from toolsluice.tools.tool import Tool
from toolsluice.values import Json, dumps

_RESUMING = "Continue from where you left off."  # the host's words, which it sends as a prompt
_MOST_QUESTIONS = 10  # about one call, whose preview keeps changing
_MOST_OPEN = 10_000  # calls whose end the host has not reported, as when it refuses them


class Hooks:
    """`served` maps the host's name for each in-process tool to the gate's."""

    def __init__(
        self,
        door: Door,
        session: Session,
        tools: list[Tool],
        served: Mapping[str, str],
        can_use_tool: CanUseTool | None,
    ) -> None:
        self._door, self._session, self._gate = door, session, session.gate
        self._tools, self._served, self._can_use_tool = tools, served, can_use_tool
        self._hears = not nested()
        self._open: dict[str, Mapping[str, Json]] = {}

    async def on_event(self, event: Any, *_: object) -> Any:
        name, id = event["hook_event_name"], text(event, "tool_use_id")
        if name == "UserPromptSubmit" and (not self._hears or event.get("prompt") == _RESUMING):
            return {}
        if name == "PreToolUse":
            self._open[id] = event
            if len(self._open) > _MOST_OPEN:
                del self._open[next(iter(self._open))]
            return await (self._before_own(id) if event["tool_name"] in self._served else self._before(event))
        self._open.pop(id, None)
        if event.get("tool_name") in self._served:
            return {}
        return await to_thread(respond, self._session, self._gate, event) or {}

    def admitted(self, id: str) -> Admitted | None:
        event = self._open.get(id)
        if event is None or event["tool_name"] not in self._served:
            return None
        session = self._session_of(event)
        view = self._door.equip(session, self._tools, event)
        return Admitted(session, Proposal(view, self._served[event["tool_name"]], event["tool_input"], id))

    async def can_use_tool(
        self, name: str, arguments: dict[str, Any], about: ToolPermissionContext
    ) -> PermissionResult:
        """The host asks: for the gate, or for a reason of its own."""
        assert self._can_use_tool is not None
        event = self._open.get(about.tool_use_id or "")
        if event is None or name in self._served:
            return await self._can_use_tool(name, arguments, about)
        event = {**event, "tool_input": arguments}
        result = await to_thread(self._admit, event)
        if result.waiting:
            return await self._ask(str(result.approval_id), event, about)
        if not result.ok:
            return _refusal(result)
        said = await self._can_use_tool(name, arguments, about)
        if isinstance(said, PermissionResultAllow) and said.updated_input not in (None, arguments):
            result = await to_thread(self._admit, {**event, "tool_input": said.updated_input})
        return said if result.ok else _refusal(result)

    async def _ask(
        self, id: str, event: Mapping[str, Json], about: ToolPermissionContext
    ) -> PermissionResult:
        assert self._can_use_tool is not None
        said = await asking.ask(self._door, self._gate, self._can_use_tool, id, event, about)
        if isinstance(said, PermissionResultDeny):
            return said
        result = await to_thread(self._admit, event, takes_edits=True)
        if not result.ok:
            return _refusal(result)
        # The host runs what it is given back, so that must be what was approved, with anyone's edit.
        calls = self._gate.store.calls
        entry = calls.get(result.trace_id)
        stored = entry and calls.contents(entry)
        approved = Terms.from_json(stored.request).given if stored else event["tool_input"]
        return replace(said or PermissionResultAllow(), updated_input=json.loads(dumps(approved)))

    async def _before(self, event: Mapping[str, Json]) -> Json:
        output = await to_thread(respond, self._session, self._gate, event) or {}
        if self._can_use_tool or output.get("hookSpecificOutput", {}).get("permissionDecision") != "ask":
            return output
        result = await to_thread(self._admit, event)  # the host has nobody to ask, so the inbox must
        again = " Once it is approved, make the call again with exactly the same arguments." * result.waiting
        return _decision("allow") if result.ok else _decision("deny", result.content + again)

    async def _before_own(self, id: str) -> Json:
        """A deferred call ends the run, and comes here again when it is resumed."""
        found = await to_thread(self.admitted, id)
        assert found is not None
        event, asked = self._open[id], list[str]()
        while request := await found.call.ask():
            if not self._can_use_tool or request in asked or len(asked) == _MOST_QUESTIONS:
                return _decision("defer")
            asked.append(request)
            about = ToolPermissionContext(tool_use_id=id, agent_id=event.get("agent_id"))
            said = await asking.ask(self._door, self._gate, self._can_use_tool, request, event, about)
            if isinstance(said, PermissionResultDeny):
                stop = {"continue_": False} if said.interrupt else {}
                return _decision("deny", replies.not_approved(said.message)) | stop
        # On trial the gate stops nothing, so it must not lift the host's prompt either.
        trial = not self._gate.policy.layers[-1].enforce or event.get("permission_mode") == "plan"
        return {} if trial else _decision("allow")

    def _admit(self, event: Mapping[str, Json], takes_edits: bool = False) -> Result:
        return self._session_of(event).admit(
            event["tool_name"],
            event["tool_input"],
            call_id=event["tool_use_id"],
            cwd=text(event, "cwd"),
            inbox_only=True,
            takes_edits=takes_edits,
        )

    def _session_of(self, event: Mapping[str, Json]) -> Session:
        if agent := text(event, "agent_id"):
            return subagent(self._session, self._gate, agent, text(event, "agent_type"))
        return self._session


def _refusal(result: Result) -> PermissionResultDeny:
    return PermissionResultDeny(message=result.content)


def _decision(verdict: str, reason: str = "toolsluice") -> dict[str, Json]:
    decision = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
