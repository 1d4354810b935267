"""The unread pages of long results: encrypted, for one session, and soon gone."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from toolsluice.store.database import Database
from toolsluice.store.keys import Key
from toolsluice.values import dumps

LASTS = 3600.0
SESSION_BYTES = 32 * 2**20
STORE_BYTES = 512 * 2**20

# A result goes whole, and the oldest first.
_PAST_THE_ROOM = (
    "DELETE FROM pages WHERE (session, handle) IN (SELECT session, handle FROM (SELECT session, handle, "
    "SUM(size) OVER (ORDER BY number DESC) AS total FROM pages {}) AS sized WHERE total > ?)"
)


class Page(NamedTuple):
    tool: str
    text: str  # masked
    number: int  # the first is in the result itself, and is not kept
    last: int
    lost: int  # characters after the last page


class Pages:
    def __init__(self, database: Database, key: Callable[[], Key], now: Callable[[], float]) -> None:
        self._database, self._key, self._now = database, key, now

    def keep(self, session: str, handle: str, pages: Sequence[Page]) -> None:
        """They take the place of any that the handle had."""
        database, now = self._database, self._now()
        sealed = [self._key().seal(page, _label(session, handle, page.number)) for page in pages]
        insert = (
            "INSERT INTO pages (session, handle, page, expires, size, contents) VALUES (?, ?, ?, ?, ?, ?)"
        )
        with database.transaction():
            database.execute("DELETE FROM pages WHERE session = ? AND handle = ?", (session, handle))
            self.forget(now - LASTS)
            for page, contents in zip(pages, sealed, strict=True):
                database.execute(insert, (session, handle, page.number, now + LASTS, len(contents), contents))
            database.execute(_PAST_THE_ROOM.format("WHERE session = ?"), (session, SESSION_BYTES))
            if (database.query("SELECT SUM(size) FROM pages")[0][0] or 0) > STORE_BYTES:
                database.execute(_PAST_THE_ROOM.format(""), (STORE_BYTES,))

    def get(self, session: str, handle: str, number: int) -> Page | None:
        sql = "SELECT contents FROM pages WHERE session = ? AND handle = ? AND page = ? AND expires > ?"
        rows = self._database.query(sql, (session, handle, number, self._now()))
        return Page(*self._key().open(bytes(rows[0][0]), _label(session, handle, number))) if rows else None

    def forget(self, before: float) -> None:
        """Erase those that were kept before then, or have expired."""
        self._database.execute("DELETE FROM pages WHERE expires <= ?", (max(before + LASTS, self._now()),))


def _label(session: str, handle: str, number: int) -> str:
    return dumps(["page", session, handle, number])
