"""Runs the pipeline for a caller who blocks."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from toolsluice.execution.steps import DeadlinePassed, Outcome, Steps, Work
from toolsluice.execution.workers import Job

T = TypeVar("T")

_CANCEL_SECONDS = 0.5  # an async function keeps its own deadline; this covers one that blocks its loop


def drive(steps: Steps[T]) -> T:
    """After Ctrl-C the pipeline still records what happened, starts nothing more, and then it is raised."""
    interrupt: BaseException | None = None
    try:
        work = next(steps)
        while True:
            outcome = Outcome(error=interrupt, started=False) if interrupt else _perform(work)
            if isinstance(outcome.error, KeyboardInterrupt):
                interrupt = outcome.error
            work = steps.send(outcome)
    except StopIteration as end:
        result: T = end.value
    if interrupt:
        raise interrupt
    return result


def attempt(function: Callable[[], Any]) -> Outcome:
    try:
        return Outcome(awaited(function()))
    except BaseException as error:
        return Outcome(error=error)


def awaited(value: Any) -> Any:
    """A plain wrapper around an async function returns before the work is done. Finish it."""
    if not hasattr(value, "__await__"):
        return value
    from toolsluice.execution.async_driver import in_background

    return in_background(value)


def _perform(work: Work) -> Outcome:
    timeout = work.timeout
    if work.is_async:
        from toolsluice.execution.async_driver import in_background, perform

        function: Callable[[], Outcome] = partial(in_background, perform(work))
        timeout = timeout and timeout + _CANCEL_SECONDS
    elif timeout is None:
        return attempt(work.function)
    else:
        function = partial(attempt, work.function)

    done = threading.Lock()
    done.acquire()
    job = Job(function, done.release, work.late)
    try:
        job.start()
    except RuntimeError as error:  # the system has no thread to give
        return Outcome(error=error, started=False)
    try:
        if not done.acquire(timeout=-1 if timeout is None else timeout) and job.abandon():
            return Outcome(error=DeadlinePassed(), abandoned=True)
    except KeyboardInterrupt as interrupt:
        return Outcome(error=interrupt, abandoned=job.abandon())
    return job.outcome
