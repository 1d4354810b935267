"""A request as a deferred call, and a deferred result as an answer."""

from typing import Any

from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturnPart

from toolsluice.approvals.request import Answer
from toolsluice.integrations import answers
from toolsluice.integrations.door import Door
from toolsluice.session import Session
from toolsluice.values import Json

KEY = "toolsluice"
_UNANSWERED = "look in the inbox"


def from_inbox(requests: DeferredToolRequests) -> DeferredToolResults:
    """Results that answer nothing: each of the gate's calls goes on as its inbox says, or pauses again."""
    ids = [
        call.tool_call_id
        for call in requests.approvals
        if KEY in requests.metadata.get(call.tool_call_id, {})
    ]
    return requests.build_results(
        approvals=dict.fromkeys(ids, True), metadata={id: {KEY: _UNANSWERED} for id in ids}
    )


def pause(session: Session, ctx: RunContext[Any], id: str) -> ApprovalRequired:
    """The history notes which request was shown, so that an answer to it can never approve another."""
    if response := _last_response(ctx):
        metadata = response.metadata or {}
        response.metadata = metadata | {KEY: {**metadata.get(KEY, {}), ctx.tool_call_id: id}}
    return ApprovalRequired({KEY: session.gate.approvals.get(id).as_json()})


def shown(ctx: RunContext[Any], call_id: str | None) -> str | None:
    response = _last_response(ctx)
    id: str | None = (response.metadata or {}).get(KEY, {}).get(call_id) if response else None
    return id


def approved(ctx: RunContext[Any]) -> bool:
    metadata = ctx.tool_call_metadata
    return ctx.tool_call_approved and not (isinstance(metadata, dict) and metadata.get(KEY) == _UNANSWERED)


def approval(door: Door, ctx: RunContext[Any], edit: Json = None) -> Answer:
    metadata = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, dict) else {}
    return Answer(True, door.by(ctx, ctx._answered_by), arguments=edit, confirm=metadata.get("confirm"))


def overridden(ctx: RunContext[Any]) -> ToolCallPart | None:
    """The model's own call, if the person's `override_args` have taken its place."""
    response, made = _last_response(ctx), ctx._tool_call
    for call in response.tool_calls if response and made and ctx.tool_call_approved else ():
        if made and call.tool_call_id == made.tool_call_id and call.args != made.args:
            return call
    return None


def record_denials(door: Door, session: Session, ctx: RunContext[Any]) -> None:
    """The framework answers a denied call itself, so the gate learns of it from the history."""
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse):
            return
        for part in message.parts:
            if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                id = shown(ctx, part.tool_call_id) or unnoted(session, part.tool_call_id)
                if id and session.gate.approvals.get(id).state != "denied":
                    answer = Answer(False, door.by(ctx, part.answered_by), str(part.content))
                    answers.record(session.gate, id, answer)


def unnoted(session: Session, call_id: str | None) -> str | None:
    """A chat front end drops the note. Its answer can then only be to the call's first request."""
    for request in session.gate.approvals.list(session=session.id):
        filed = answers.filing(session.gate, request.id)
        if filed.get("call_id") == call_id and not filed.get("replaces"):
            return request.id
    return None


def _last_response(ctx: RunContext[Any]) -> ModelResponse | None:
    return next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
