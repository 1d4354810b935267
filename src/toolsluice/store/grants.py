"""Stored grants."""

from collections.abc import Callable
from typing import NamedTuple

from toolsluice.store.calls import Entry, Raced
from toolsluice.store.database import Database


class Grant(NamedTuple):
    id: str
    request: str  # the approval that it was given with
    tool: str
    tool_version: str  # the tool's fingerprint: a changed tool is not covered
    agent: str
    user: str | None
    tenant: str | None
    session: str | None  # None: any session of this agent and user
    fingerprint: str | None  # None: any arguments
    expires: float
    uses_left: int | None
    granted_by: str


_LIVE = "expires > ? AND COALESCE(uses_left, 1) > 0"


class GrantTable:
    def __init__(self, database: Database, now: Callable[[], float]) -> None:
        self._database = database
        self._now = now

    def add(self, grant: Grant) -> None:
        self._database.execute(f"INSERT INTO grants VALUES ({', '.join('?' * len(grant))})", grant)

    def live(self) -> list[Grant]:
        rows = self._database.query(f"SELECT * FROM grants WHERE {_LIVE} ORDER BY expires", (self._now(),))
        return [Grant(*row) for row in rows]

    def covering(self, call: Entry, tool_version: str, fits: Callable[[Grant], bool] = bool) -> Grant | None:
        rows = self._database.query(
            f"SELECT * FROM grants WHERE tool = ? AND {_LIVE} AND tool_version = ? AND agent = ? "
            "AND COALESCE(user_id, '') = ? AND COALESCE(tenant, '') = ? "
            "AND (session IS NULL OR session = ?) AND (fingerprint IS NULL OR fingerprint = ?) "
            "ORDER BY expires",
            (
                *(call.tool, self._now(), tool_version, call.agent),
                *(call.user or "", call.tenant or "", call.session, call.fingerprint),
            ),
        )
        return next(filter(fits, map(Grant._make, rows)), None)

    def spend(self, grant: Grant) -> None:
        sql = f"UPDATE grants SET uses_left = uses_left - 1 WHERE id = ? AND {_LIVE}"
        if not self._database.execute(sql, (grant.id, self._now())):
            raise Raced

    def remove(self, grant: Grant) -> None:
        self._database.execute("DELETE FROM grants WHERE id = ?", (grant.id,))
