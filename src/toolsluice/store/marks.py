"""What a session has met, kept as keyed digests so that the store holds none of it in clear."""

from collections.abc import Iterable, Sequence

from toolsluice.store.database import Database

_AT_ONCE = 500


class Marks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, owner: str, digests: Iterable[str], time: float) -> None:
        """A mark that is already there keeps its time."""
        for digest in digests:
            sql = "INSERT INTO marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            self._database.execute(sql, (owner, digest, time))

    def find(self, owner: str, digests: Sequence[str]) -> dict[str, float]:
        """Those of the digests that are marked, each with its time."""
        found: dict[str, float] = {}
        for start in range(0, len(digests), _AT_ONCE):
            some = digests[start : start + _AT_ONCE]
            sql = (
                f"SELECT digest, time FROM marks WHERE owner = ? AND digest IN ({', '.join('?' * len(some))})"
            )
            found.update(self._database.query(sql, (owner, *some)))
        return found

    def hand_over(self, owner: str, heir: str) -> None:
        for digest, time in self._database.query("SELECT digest, time FROM marks WHERE owner = ?", (owner,)):
            self.add(heir, [digest], time)
        self._database.execute("DELETE FROM marks WHERE owner = ?", (owner,))
