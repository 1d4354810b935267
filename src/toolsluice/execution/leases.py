"""Shows other processes that this one is still at work on a call."""

import os
import threading
import time
from contextlib import suppress

from toolsluice.errors import StoreError
from toolsluice.store.store import Store

LEASE_SECONDS = 10.0
RENEW_SECONDS = 2.0


class Leases:
    """When a process dies its leases run out, and whoever looks next finds its calls `unknown`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: set[str] = set()
        self._lock = threading.Lock()
        self._renewing_in: int | None = None  # a process id: threads do not survive a fork

    def until(self) -> float:
        return self._store.now() + LEASE_SECONDS

    def hold(self, id: str) -> None:
        with self._lock:
            if self._renewing_in != os.getpid():
                self._held.clear()
                threading.Thread(target=self._renew, name="toolsluice-leases", daemon=True).start()
                self._renewing_in = os.getpid()
            self._held.add(id)

    def release(self, id: str) -> None:
        with self._lock:
            self._held.discard(id)

    def _renew(self) -> None:
        while True:
            time.sleep(RENEW_SECONDS)
            with self._lock:
                held = list(self._held)
                if not held:
                    self._renewing_in = None
                    return
            with suppress(StoreError):  # the lease then runs out, which errs on the safe side
                self._store.calls.renew(held, self.until())
