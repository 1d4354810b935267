"""What one endpoint has yet to be sent: a cursor in the audit log, and the messages to try again.

It is one setting in the store, changed by compare-and-set, so any number of workers can share it. A message
is entered for a retry before it is sent, so a worker that dies in between loses nothing.
"""

import random
from typing import NamedTuple

import msgspec

from toolsluice.store.audit import GATE, Event, Record
from toolsluice.store.schema import read_setting, write_setting
from toolsluice.store.store import Store
from toolsluice.web.webhooks.endpoint import TIMEOUT_SECONDS, Endpoint, message_id

CLAIM_SECONDS = 2 * TIMEOUT_SECONDS
FIRST_BACKOFF, MAX_BACKOFF = 2.0, 300.0
GIVE_UP_SECONDS = 3 * 86400
MOST_RETRIES = 100  # with so many failing, newer messages wait in the log
_MOST_RESCANNED = 1000  # records of other kinds that are searched again, to spare the store a write


class _Retry(msgspec.Struct):
    first: float
    attempts: int = 0
    due: float = 0


class _State(msgspec.Struct):
    cursor: int
    retries: dict[int, _Retry] = {}
    busy_until: float = 0  # one message at a time keeps them in order while all is well


class Claim(NamedTuple):
    record: Record
    state: str


class Outbox:
    """A new endpoint starts at the end of the log."""

    def __init__(self, store: Store, endpoint: Endpoint) -> None:
        self._store = store
        self._endpoint = endpoint
        self._tenant = endpoint.webhook.tenant
        self.setting = "webhook " + store.key().digest("webhook", repr((endpoint.webhook.url, self._tenant)))
        self._replace(None, _State(store.audit.last_id()))

    def claim(self) -> Claim | None:
        """The next message to send, which no other worker takes for CLAIM_SECONDS."""
        seen = read_setting(self._store.database, self.setting) or ""
        state, now = msgspec.json.decode(seen, type=_State), self._store.now()
        if state.busy_until > now:
            return None
        before = state.cursor, len(state.retries)
        record = self._new(state) or self._due(state, now)
        if record is None:
            if state.cursor > before[0] + _MOST_RESCANNED or len(state.retries) != before[1]:
                self._replace(seen, state)
            return None
        state.retries.setdefault(record.id, _Retry(now)).attempts += 1
        state.busy_until = now + CLAIM_SECONDS
        claimed = self._replace(seen, state)
        return Claim(record, claimed) if claimed else None

    def finish(self, claim: Claim, problem: str | None) -> None:
        state, now = msgspec.json.decode(claim.state, type=_State), self._store.now()
        state.busy_until = 0
        retry = state.retries.pop(claim.record.id)
        hopeless = now - retry.first > GIVE_UP_SECONDS
        if problem and not hopeless:
            pause = min(MAX_BACKOFF, FIRST_BACKOFF * 2 ** min(retry.attempts - 1, 16))
            retry.due = now + pause * random.uniform(0.75, 1)
            state.retries[claim.record.id] = retry
        with self._store.transaction():
            if self._replace(claim.state, state) and problem and hopeless:
                detail = {"webhook": self._endpoint.name, "message": message_id(claim.record)}
                event = Event("webhook_failed", GATE, claim.record.trace_id, tenant=claim.record.tenant)
                self._store.audit.append(event, detail | {"cause": problem})

    def _new(self, state: _State) -> Record | None:
        """Moves the cursor to the next record for this endpoint, or to the end of the log."""
        audit, found = self._store.audit, None
        end = audit.last_id()
        if end <= state.cursor or len(state.retries) >= MOST_RETRIES:
            return None
        tenants = None if self._tenant is None else [self._tenant]
        for event in self._endpoint.events:
            for found in audit.search(event=event, tenants=tenants, after=state.cursor, before=end + 1):
                end = found.id
                break
        state.cursor = end
        return found

    def _due(self, state: _State, now: float) -> Record | None:
        for id, retry in sorted(state.retries.items(), key=lambda item: item[1].due):
            if retry.due > now:
                break
            record = next(self._store.audit.search(after=id - 1, before=id + 1), None)
            if record and record.event in self._endpoint.events:
                return record
            del state.retries[id]  # its retention has ended, or the endpoint no longer wants its kind
        return None

    def _replace(self, seen: str | None, state: _State) -> str | None:
        """The stored text, or None if someone else changed it first."""
        text = msgspec.json.encode(state).decode()
        with self._store.transaction():
            if read_setting(self._store.database, self.setting) != seen:
                return None
            write_setting(self._store.database, self.setting, text)
        return text
