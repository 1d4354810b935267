"""A request as an interruption, and the SDK's approvals and rejections as answers."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, RunState, ToolApprovalItem
from agents._tool_identity import tool_trace_name
from agents.agent_tool_state import (
    _nested_decision_state,
    get_agent_tool_state_scope,
    peek_agent_tool_run_result,
)
from agents.util._approvals import evaluate_function_tool_approval
from openai.types.responses import ResponseFunctionToolCall

from toolsluice.approvals.request import Answer, Request
from toolsluice.gate import Gate
from toolsluice.integrations import answers
from toolsluice.integrations.calls import Proposal
from toolsluice.integrations.door import Door
from toolsluice.integrations.openai_agents.notes import Notes
from toolsluice.session import Session
from toolsluice.values import Arguments, dumps

Context = RunContextWrapper[Any]


def request_of(state: RunState[Any, Any], item: ToolApprovalItem, gate: Gate) -> Request | None:
    """The gate's request behind one of a state's interruptions. None if the pause is the tool's own."""
    state, item = _owner(state, item)
    id = Notes(state._context).shown.get(item.call_id or "") if state._context else None
    return None if id is None else gate.approvals.get(id)


def asking(view: Session, name: str, tool: FunctionTool | None) -> Callable[..., Awaitable[bool]]:
    """A tool's `needs_approval`. Where the gate asks, one answer does for the tool's own question too."""

    async def needs_approval(context: Context, arguments: Arguments, call_id: str) -> bool:
        notes = Notes(context)
        if id := await Proposal(view, name, arguments, call_id, notes.turn).ask():
            notes.shown |= {call_id: id}
        if id or tool is None or tool.needs_approval is False:
            return id is not None
        own = await evaluate_function_tool_approval(tool, context, dumps(arguments), call_id)
        return own.outcome != "invoke" and view.check(name, arguments).decision != "deny"

    return needs_approval


async def resume(door: Door, view: Session, agent: Agent[Any], context: Context) -> None:
    """Take the SDK's answers to the inbox. Then the SDK holds a call approved only if it waits no longer."""
    notes = Notes(context)
    for written in notes.calls:
        call = ResponseFunctionToolCall.model_validate(written)
        id = notes.shown.get(call.call_id)
        if id is None:
            await to_thread(_wake_sub_agent, view.gate, context, call)
            continue
        if answer := _answer(door, context, call.call_id):
            await to_thread(answers.record, view.gate, id, answer)
        waiting = None
        if answer is None or answer.approve:
            name = tool_trace_name(call.name, call.namespace) or call.name
            waiting = await Proposal(view, name, call.arguments, call.call_id, notes.turn).ask()
            _withdraw(context, call.call_id)
            if waiting is None:
                context.approve_tool(ToolApprovalItem(agent, call))
        notes.shown |= {call.call_id: waiting}


def _answer(door: Door, context: Context, call_id: str) -> Answer | None:
    for record in context._approvals.values():
        if call_id in record.rejected:
            return Answer(False, door.by(context), record.rejection_messages.get(call_id))
        if call_id in record.approved:
            return Answer(True, door.by(context))
    return None


def _withdraw(context: Context, call_id: str) -> None:
    for record in context._approvals.values():
        if call_id in record.approved:
            record.approved.remove(call_id)
            if record.default_decision:  # `always_approve` would hide later requests from the person
                record.default_decision = None


def _wake_sub_agent(gate: Gate, context: Context, call: ResponseFunctionToolCall) -> None:
    """The SDK resumes a sub-agent only once its own state holds an answer."""
    paused = peek_agent_tool_run_result(call, scope_id=get_agent_tool_state_scope(context))
    for item in paused.interruptions if paused else ():
        state, item = _owner(_nested_decision_state(paused), item)
        request = request_of(state, item, gate)
        if request and request.state != "waiting" and state._context:
            records = state._context._approvals.values()
            if not any(item.call_id in record.rejected for record in records):
                state.approve(item)


def _owner(state: RunState[Any, Any], item: ToolApprovalItem) -> tuple[RunState[Any, Any], ToolApprovalItem]:
    while inner := state._find_nested_approval_state(item):
        state, item = inner
    return state, item
