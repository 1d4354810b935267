"""Reused worker threads, which let a caller stop waiting for a function that cannot be stopped."""

import contextvars
import os
import threading
from collections.abc import Callable

from toolsluice.execution.steps import Outcome

MAX_IDLE = 32


class Job:
    """A function on its way through a worker, with the caller's context variables."""

    __slots__ = ("_claim", "_context", "_function", "_late", "_notify", "outcome")
    outcome: Outcome

    def __init__(
        self,
        function: Callable[[], Outcome],
        notify: Callable[[], object],
        late: Callable[[Outcome], object] | None = None,
    ) -> None:
        self._function = function
        self._notify = notify
        self._late = late
        self._context = contextvars.copy_context()
        self._claim = threading.Lock()  # taken once: by the worker as it ends, or by a caller who gives up

    def start(self) -> None:
        try:
            worker = _idle.pop()
        except IndexError:
            worker = _Worker()
        worker.job = self
        worker.wake.release()

    def abandon(self) -> bool:
        """Give up waiting. False if the job has just ended, and `outcome` is there after all."""
        return self._claim.acquire(blocking=False)

    def run(self) -> None:
        self.outcome = self._context.run(self._function)

    def report(self, free: Callable[[], None]) -> None:
        if self._claim.acquire(blocking=False):
            free()  # first, so that the caller's next job finds this worker
            self._notify()
            return
        if self._late and not self.outcome.abandoned:
            self._late(self.outcome)
        free()


class _Worker:
    def __init__(self) -> None:
        self.job: Job | None = None
        self.wake = threading.Lock()
        self.wake.acquire()
        self._wanted = True
        threading.Thread(target=self._serve, name="toolsluice-worker", daemon=True).start()

    def _serve(self) -> None:
        while self._wanted:
            self.wake.acquire()
            job, self.job = self.job, None
            assert job is not None
            job.run()
            job.report(self._free)
            del job

    def _free(self) -> None:
        self._wanted = len(_idle) < MAX_IDLE
        if self._wanted:
            _idle.append(self)


_idle: list[_Worker] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
