"""Claude Code's hook events, from the command line or from the Agent SDK."""

from collections.abc import Mapping

from toolsluice.gate import Gate
from toolsluice.hooks.hosted import HostedCall, subagent, text
from toolsluice.session import Session
from toolsluice.values import Json

EVENTS: tuple[str, ...] = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit")

_THE_CALLER = (None, "user", "sdk")  # other prompts come from timers and from other agents


def respond(session: Session, gate: Gate, event: Mapping[str, Json]) -> dict[str, Json] | None:
    """The hook's output for one event. None means that the gate leaves the matter to the host.

    `session` is the main agent's, opened on `gate`; a sub-agent's event is handled in a child of it. Tools
    that the gate lacks are registered on it. Events other than EVENTS, and unknown fields, are ignored.
    It blocks while it uses the store. If it raises, as on a GateError, the caller must stop the call.
    """
    name = text(event, "hook_event_name", needed=True)
    if name not in EVENTS:
        return None
    if name == "UserPromptSubmit":
        if event.get("source") in _THE_CALLER and not event.get("agent_id"):
            session.add_user_message(text(event, "prompt"))
        return None

    if agent_id := text(event, "agent_id"):
        session = subagent(session, gate, agent_id, text(event, "agent_type"))
    tool, arguments = text(event, "tool_name", needed=True), event.get("tool_input")
    call = HostedCall(session, gate, tool, arguments, text(event, "tool_use_id"), text(event, "cwd"))
    if name == "PreToolUse":
        return _decision(call, event)
    if name == "PostToolUseFailure":
        call.after(error=str(event.get("error")))
    elif (masked := call.after(event.get("tool_response"))) is not None:
        return {"hookSpecificOutput": {"hookEventName": name, "updatedToolOutput": masked}}
    return None


def _decision(call: HostedCall, event: Mapping[str, Json]) -> dict[str, Json] | None:
    reply = call.before(planning=event.get("permission_mode") == "plan")
    if reply is None or (reply.verdict == "allow" and _leaves_the_sandbox(event.get("tool_input"))):
        return None
    decision = {"permissionDecision": reply.verdict, "permissionDecisionReason": reply.reason}
    output: dict[str, Json] = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
    notice = reply.notice or reply.cause
    return output | {"systemMessage": notice} if notice else output


def _leaves_the_sandbox(arguments: Json) -> bool:
    """The host's own question, on which no rule has spoken."""
    return isinstance(arguments, dict) and bool(arguments.get("dangerouslyDisableSandbox"))
