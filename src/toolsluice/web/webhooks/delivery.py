"""The threads that send webhooks: one for each endpoint, so that a slow one holds up only itself."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Self

from toolsluice.errors import GateError, StoreError
from toolsluice.gate import Gate
from toolsluice.web.webhooks.endpoint import Endpoint, message_id
from toolsluice.web.webhooks.outbox import Outbox

POLL_SECONDS = 1.0
_PAUSE_AFTER_A_FAULT = 5.0

_log = logging.getLogger("toolsluice.webhooks")


class Webhooks:
    """Delivery that is under way. It ends with `stop`, a `with` block, or the process."""

    def __init__(self, jobs: dict[str, Callable[[], bool]]) -> None:
        self._stopped = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=(name, job), name=f"toolsluice {name}", daemon=True)
            for name, job in jobs.items()
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """A message still in flight is not waited for long: unless it arrives, it is sent again later."""
        self._stopped.set()
        for thread in self._threads:
            thread.join(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _repeat(self, name: str, job: Callable[[], bool]) -> None:
        pause = 0.0
        while not self._stopped.wait(pause):
            try:
                pause = 0 if job() else POLL_SECONDS
            except Exception as error:  # the store may come back, and nobody would restart this thread
                _log.error("%s: %s", name, error, exc_info=not isinstance(error, StoreError))
                pause = _PAUSE_AFTER_A_FAULT


def start_webhooks(gate: Gate) -> Webhooks:
    """Send the policy's `[[webhooks]]` in the background. Call it in as many processes as you like.

    Raises GateError at once if an endpoint's URL or secret is wrong.
    """
    endpoints = [Endpoint(number, webhook) for number, webhook in enumerate(gate.policy.webhooks, 1)]
    jobs: dict[str, Callable[[], bool]] = {}
    owners: dict[str, str] = {}
    for endpoint in endpoints:
        outbox = Outbox(gate.store, endpoint)
        if (owner := owners.setdefault(outbox.setting, endpoint.name)) != endpoint.name:
            raise GateError(f"{endpoint.name} has the url and tenant of {owner}. List their events in one.")
        jobs[endpoint.name] = partial(_send_next, endpoint, outbox)
    if jobs:
        jobs["expiries"] = partial(_notice_expiries, gate)
    return Webhooks(jobs)


def _send_next(endpoint: Endpoint, outbox: Outbox) -> bool:
    claim = outbox.claim()
    if claim is None:
        return False
    if problem := endpoint.send(claim.record):
        _log.warning("%s did not take %s: %s", endpoint.name, message_id(claim.record), problem)
    outbox.finish(claim, problem)
    return True


def _notice_expiries(gate: Gate) -> bool:
    gate.store.calls.open()  # a request's expiry is recorded only when someone looks
    return False
