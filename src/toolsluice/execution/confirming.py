"""Checks a tool's postcondition. Unless it is seen to hold, the call is not a success."""

from toolsluice import replies
from toolsluice.call import Call
from toolsluice.errors import Refusal, ToolError
from toolsluice.execution.steps import Outcome, Steps, Unconfirmed, Work


def confirmed(call: Call, outcome: Outcome) -> Steps[Outcome]:
    """Only True confirms: `return row and row.paid` gives None for a row that is missing."""
    hook = call.tool.confirmer
    if hook is None or outcome.error is not None:
        return outcome
    try:
        function = call.prepare(hook, preview=call.preview, result=outcome.value)
        answer = yield Work(function, call.tool.timeout, hook.is_async)
    except Refusal as refusal:
        answer = Outcome(error=Refusal(refusal.code, refusal.cause or refusal.message))
    return outcome if answer.value is True else outcome._replace(error=_doubt(call, answer))


def _doubt(call: Call, answer: Outcome) -> Unconfirmed:
    if isinstance(answer.error, ToolError) or isinstance(answer.value, str):
        words = str(answer.error or answer.value)
        return Unconfirmed(f"the postcondition does not hold: {words}", words)
    if answer.error is not None:
        return Unconfirmed(f"the postcondition could not be checked: {replies.described(call, answer.error)}")
    if answer.value is False:
        return Unconfirmed("the postcondition does not hold")
    return Unconfirmed(f"the postcondition must return True, and returned a {type(answer.value).__name__}")
