"""Runs a tool: inside `around`, within its deadline, and again only where that is safe."""

import os
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from typing import Any

from toolsluice.call import Call
from toolsluice.errors import ToolError
from toolsluice.execution.steps import Outcome, Steps, Work, sleep
from toolsluice.execution.sync_driver import awaited
from toolsluice.scope import Execution
from toolsluice.tools.hooks import Hook

FIRST_BACKOFF = 0.1
MAX_BACKOFF = 5.0
LONGEST_WAIT = 30.0  # that a tool may ask for before a retry


class _NotEntered(Exception):
    """`around` failed before the tool began."""


def execute(call: Call, late: Callable[[Outcome], object]) -> Steps[Outcome]:
    """All attempts share the tool's one deadline."""
    tool, began = call.tool, time.monotonic()
    assert tool.handler is not None
    outcome = yield from perform(call, tool.handler, call.ready, tool.timeout, late)
    if (
        outcome.error is None
        or (call.mutates and tool.behavior != "idempotent")
        or tool.behavior == "mutation"
    ):
        return outcome
    doubt = None
    for attempt in range(tool.retries):
        pause = min(MAX_BACKOFF, FIRST_BACKOFF * 2**attempt) * (0.5 + os.urandom(1)[0] / 512)
        pause = max(pause, outcome.error.after) if isinstance(outcome.error, ToolError) else pause
        left = tool.timeout and tool.timeout - (time.monotonic() - began) - pause
        is_too_late = pause > LONGEST_WAIT or (left is not None and left <= 0)
        if not _passing(outcome) or is_too_late or (yield sleep(pause)).error:
            break
        doubt = doubt if changed_nothing(outcome) else outcome
        outcome = yield from perform(call, tool.handler, call.prepare(tool.handler), left, late)
    # A later attempt's promise that it changed nothing says nothing of an earlier one.
    return doubt if call.mutates and doubt and changed_nothing(outcome) else outcome


def changed_nothing(outcome: Outcome) -> bool:
    return not outcome.started or isinstance(outcome.error, ToolError)


def perform(
    call: Call,
    hook: Hook,
    function: Callable[[], object],
    timeout: float | None,
    late: Callable[[Outcome], object],
) -> Steps[Outcome]:
    around = call.core.around
    if around:
        about = Execution(call.tool, call.arguments, call.scope.record.id, call.trace_id, call.scope.injected)
        function = (_wrapped_async if hook.is_async else _wrapped)(lambda: around(about), function)
    outcome = yield Work(function, timeout, hook.is_async, lambda outcome: late(_unwrapped(outcome)))
    call.abandoned = outcome.abandoned
    return _unwrapped(outcome)


def _passing(outcome: Outcome) -> bool:
    if isinstance(outcome.error, ToolError):
        return outcome.error.retry
    return isinstance(outcome.error, Exception) and outcome.started and not outcome.abandoned


def _unwrapped(outcome: Outcome) -> Outcome:
    if isinstance(outcome.error, _NotEntered):
        return Outcome(error=outcome.error.__cause__, started=False)
    return outcome


def _wrapped(around: Callable[[], Any], function: Callable[[], object]) -> Callable[[], object]:
    def run() -> object:
        with ExitStack() as stack:
            try:
                context = around()
                if not hasattr(context, "__enter__") and hasattr(context, "__aenter__"):
                    from asyncio import to_thread

                    return _wrapped_async(lambda: context, lambda: to_thread(lambda: awaited(function())))()
                stack.enter_context(context)
            except Exception as error:
                raise _NotEntered from error
            try:
                return awaited(function())
            except BaseException as error:
                failure = error
                raise
        raise failure  # `around` swallowed it, which does not make the call a success

    return run


def _wrapped_async(around: Callable[[], Any], function: Callable[[], Any]) -> Callable[[], object]:
    async def run() -> object:
        async with AsyncExitStack() as stack:
            try:
                context = around()
                if hasattr(context, "__aenter__"):
                    await stack.enter_async_context(context)
                else:
                    stack.enter_context(context)
            except Exception as error:
                raise _NotEntered from error
            try:
                return await function()
            except BaseException as error:
                failure = error
                raise
        raise failure

    return run
