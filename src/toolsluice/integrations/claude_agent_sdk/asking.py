"""Puts a request to the application's `can_use_tool`, and takes the answer to the inbox."""

from asyncio import to_thread
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from claude_agent_sdk import (
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from claude_agent_sdk.types import CanUseTool

from toolsluice.approvals.card import card
from toolsluice.approvals.request import Answer, Request
from toolsluice.gate import Gate
from toolsluice.integrations import answers
from toolsluice.integrations.door import Door


@dataclass(kw_only=True)
class RequestContext(ToolPermissionContext):
    """What `can_use_tool` gets when the question is the gate's. `description` is the request's card."""

    request: Request


async def ask(
    door: Door,
    gate: Gate,
    can_use_tool: CanUseTool,
    id: str,
    event: Mapping[str, Any],
    about: ToolPermissionContext,
) -> PermissionResult | None:
    """None if the callback gave no answer."""
    request = await to_thread(gate.approvals.get, id)
    context, arguments = RequestContext(**vars(about), request=request), event["tool_input"]
    context.description = card(request)
    said = await can_use_tool(event["tool_name"], arguments, context)
    if isinstance(said, PermissionResultDeny):
        answer = Answer(False, door.by(context), said.message)
    elif isinstance(said, PermissionResultAllow):
        edit = None if said.updated_input is None else answers.changes(arguments, said.updated_input)
        answer = Answer(True, door.by(context), arguments=edit)
    else:
        return None
    await to_thread(answers.record, gate, id, answer)
    return said
