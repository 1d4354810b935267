"""Stored sessions: whose they are, and whether they may go on."""

from typing import NamedTuple

from toolsluice.errors import SessionError
from toolsluice.policy.model import Mode
from toolsluice.store.database import Database
from toolsluice.values import dumps, loads


class SessionRecord(NamedTuple):
    id: str
    root: str  # its oldest ancestor, or itself
    parent: str | None
    agents: tuple[str, ...]  # the ancestors' agents, oldest first, then its own
    user: str | None
    tenant: str | None
    mode: Mode | None = None
    dry_run: bool = False
    timezone: str | None = None


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, id: str) -> SessionRecord | None:
        columns = "id, root, parent, agents, user_id, tenant, mode, dry_run, timezone"
        for row in self._database.query(f"SELECT {columns} FROM sessions WHERE id = ?", (id,)):
            return SessionRecord(*row)._replace(agents=tuple(loads(row[3])), dry_run=bool(row[7]))
        return None

    def open(self, asked: SessionRecord) -> SessionRecord:
        """Create the session, or reopen it as the same agent, user and tenant. A dry run stays one."""
        known = self.get(asked.id)
        if known and _reopened(known, asked) == known:
            return known
        with self._database.transaction():
            known = self.get(asked.id)
            record = _reopened(known, asked) if known else asked
            stopped = record.parent is not None and self.stopped(record.parent)
            self._database.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
                "SET mode = excluded.mode, dry_run = excluded.dry_run, timezone = excluded.timezone",
                (
                    *record[:3],
                    dumps(record.agents),
                    *record[4:7],
                    int(record.dry_run),
                    record.timezone,
                    int(stopped),
                ),
            )
        return record

    def stopped(self, id: str) -> bool:
        return self._database.query("SELECT stopped FROM sessions WHERE id = ?", (id,)) != [(0,)]

    def stop(self, id: str) -> None:
        with self._database.transaction(durable=True):
            for member in self.family(id):
                self._database.execute("UPDATE sessions SET stopped = 1 WHERE id = ?", (member,))

    def family(self, id: str) -> list[str]:
        """The session and all its descendants."""
        members = [id]
        for member in members:
            members += [
                row[0] for row in self._database.query("SELECT id FROM sessions WHERE parent = ?", (member,))
            ]
        return members


def _reopened(known: SessionRecord, asked: SessionRecord) -> SessionRecord:
    # A child may be reopened by its id alone; it keeps its ancestors.
    same = {
        "agent": known.agents[-1] == asked.agents[-1],
        "user": known.user == asked.user,
        "tenant": known.tenant == asked.tenant,
        "parent": asked.parent in (None, known.parent),
    }
    if other := [what for what, holds in same.items() if not holds]:
        raise SessionError(
            f'Session "{asked.id}" belongs to another {other[0]}. Open this one under a new id.'
        )
    return known._replace(
        mode=asked.mode or known.mode,
        dry_run=asked.dry_run or known.dry_run,
        timezone=asked.timezone or known.timezone,
    )
