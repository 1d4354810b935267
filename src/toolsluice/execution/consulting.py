"""Runs a tool's checks and its preview. Whatever goes wrong in them, the call does not run."""

from toolsluice import replies
from toolsluice.call import Call
from toolsluice.errors import Refusal, ToolError
from toolsluice.execution.steps import Steps, Work
from toolsluice.output.framing import truncate
from toolsluice.tools.hooks import Hook
from toolsluice.tools.jsonable import to_json
from toolsluice.tools.tool import Tool
from toolsluice.values import Json


def check(call: Call) -> Steps[None]:
    """A check refuses by raising ToolError, or by returning False or a message. None or True passes."""
    tool = call.tool
    if not call.hosted:
        if tool.handler is None:
            raise Refusal("unavailable", replies.UNAVAILABLE, cause=f"{tool.name} is run by its host")
        # Now, so that nobody is asked to approve a call that could not be made.
        call.ready = call.prepare(tool.handler)
    for hook in tool.checks:
        answer = yield from _consult(call, hook, "check")
        if isinstance(answer, str) or answer == 0:  # a database says False as 0
            raise failed_check(call, str(answer or "a business rule does not permit it"))
        if answer not in (None, True):  # a list might hold the rows found, or the problems
            cause = f"a check must return None, True, False or a message, not a {type(answer).__name__}"
            raise Refusal("unavailable", replies.UNAVAILABLE, cause=cause)


def preview(call: Call) -> Steps[Json]:
    """Keep the preview on the call, and return it with the fields that its types call secret hidden."""
    if hook := call.tool.previewer:
        value = yield from _consult(call, hook, "preview")
        call.preview = to_json(value)
        return to_json(value, hide=True)
    return None


def wants_preview(tool: Tool) -> bool:
    """Whether a hook that runs after the call would need to know how things stood before."""
    hooks = (hook for hook in (tool.confirmer, tool.undoer, tool.reconciler) if hook)
    return any(
        source.origin == "gate" and source.name == "preview" for hook in hooks for source in hook.sources
    )


def _consult(call: Call, hook: Hook, role: str) -> Steps[object]:
    outcome = yield Work(call.prepare(hook), call.tool.timeout, hook.is_async)
    if isinstance(outcome.error, ToolError):
        raise failed_check(call, str(outcome.error), retry=outcome.error.retry) from outcome.error
    if outcome.error is not None:
        cause = f"the {role} did not finish: {replies.described(call, outcome.error)}"
        raise Refusal("unavailable", replies.UNAVAILABLE, cause=cause) from outcome.error
    return outcome.value


def failed_check(call: Call, words: str, *, retry: bool = False) -> Refusal:
    advice = "A retry may help." if retry else "The same call will be refused again."
    words = truncate(call.masker.text(words), call.core.policy.limits.output_chars)
    message = f"The call was refused, and nothing ran: {words.rstrip('.')}. {advice}"
    return Refusal("check_failed", message, cause=words)
