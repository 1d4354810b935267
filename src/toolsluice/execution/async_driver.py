"""Runs the pipeline for a caller on an asyncio loop.

The pipeline's own work, which waits on the store, happens on worker threads, so the loop is never held up.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

from toolsluice.execution.steps import DeadlinePassed, Outcome, Steps, Work
from toolsluice.execution.sync_driver import attempt
from toolsluice.execution.workers import Job

T = TypeVar("T")

# Set by a caller whose loop has nothing else to do just then. It saves the hand-overs between threads.
MAY_HOLD_LOOP: ContextVar[Callable[[], bool]] = ContextVar("may_hold_loop", default=lambda: False)

_CLEAN_UP_SECONDS = 0.2  # how long a cancelled task may take before it counts as still running
_strays: set[asyncio.Task[Outcome]] = set()  # the loop itself holds tasks only weakly


async def drive(steps: Steps[T]) -> T:
    """A cancellation is raised once the pipeline has recorded what happened. Nothing more is started."""
    cancelled: BaseException | None = None
    outcome: Any = None
    while True:
        step, interrupted = await to_the_end(partial(steps.send, outcome))
        cancelled = cancelled or interrupted
        if step.error is not None:
            break
        outcome = Outcome(error=cancelled, started=False) if cancelled else await perform(step.value)
        if isinstance(outcome.error, _Cancelled):
            cancelled = outcome.error.cause
    if cancelled:
        raise cancelled
    if not isinstance(step.error, StopIteration):
        raise step.error
    result: T = step.error.value
    return result


class _Cancelled(BaseException):
    """The caller was cancelled, as opposed to a tool that let a CancelledError of its own escape."""

    def __init__(self, cause: asyncio.CancelledError) -> None:
        super().__init__("the caller was cancelled")
        self.cause = cause


async def perform(work: Work) -> Outcome:
    if work.is_async:
        return await _as_task(work)
    if work.timeout is None and not work.lingers:
        return attempt(work.function)
    try:
        job, done = _start(work.function, work.late)
    except RuntimeError as error:  # the system has no thread to give
        return Outcome(error=error, started=False)
    stop = await _wait(done, work.timeout)
    if stop and job.abandon():
        return Outcome(error=stop, abandoned=True)
    return Outcome(error=stop) if isinstance(stop, _Cancelled) else job.outcome


async def to_the_end(function: Callable[[], Any]) -> tuple[Outcome, asyncio.CancelledError | None]:
    """Run a function on a worker and see it through. A cancellation is handed back, not raised."""
    if MAY_HOLD_LOOP.get()():
        return attempt(function), None
    job, done = _start(function, None)
    cancelled = None
    while not done.done():
        try:
            await asyncio.shield(done)
        except asyncio.CancelledError as error:
            cancelled = error
    return job.outcome, cancelled


def in_background(awaitable: Awaitable[T]) -> T:
    """Await something from sync code. One lasting loop serves all, so clients bound to it keep working."""

    async def wait() -> T:
        return await awaitable

    with _starting:
        loop = _background_loop()
    return asyncio.run_coroutine_threadsafe(wait(), loop).result()


async def _as_task(work: Work) -> Outcome:
    async def guarded() -> Outcome:
        try:
            return Outcome(await work.function())
        except BaseException as error:
            return Outcome(error=error)

    task = asyncio.create_task(guarded())
    stop = await _wait(task, work.timeout)
    if stop is None:
        return task.result()
    task.cancel()
    again = await _wait(task, _CLEAN_UP_SECONDS)
    stop = again if isinstance(again, _Cancelled) else stop
    if task.done() and (task.cancelled() or task.result().error is not None):
        return Outcome(error=stop, started=not task.cancelled())
    # It shrugged the cancellation off, so it may yet succeed, or just has.
    _strays.add(task)
    task.add_done_callback(partial(_report_late, work.late))
    return Outcome(error=stop, abandoned=True)


def _report_late(late: Callable[[Outcome], object] | None, task: asyncio.Task[Outcome]) -> None:
    _strays.discard(task)
    if late:
        outcome = Outcome(error=asyncio.CancelledError()) if task.cancelled() else task.result()
        Job(partial(attempt, partial(late, outcome)), lambda: None).start()


async def _wait(future: asyncio.Future[Any], timeout: float | None) -> BaseException | None:
    """None if the future is done; otherwise why the waiting ended."""
    try:
        await asyncio.wait([future], timeout=timeout)
    except asyncio.CancelledError as error:
        return _Cancelled(error)
    return None if future.done() else DeadlinePassed()


def _start(
    function: Callable[[], Any], late: Callable[[Outcome], object] | None
) -> tuple[Job, asyncio.Future[None]]:
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def notify() -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody is left to tell
            loop.call_soon_threadsafe(done.set_result, None)

    job = Job(partial(attempt, function), notify, late)
    job.start()
    return job, done


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolsluice-loop", daemon=True).start()
    return loop


_starting = threading.Lock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background_loop.cache_clear)
