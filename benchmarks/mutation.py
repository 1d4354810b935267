"""An allowed mutation on SQLite, beside two bare synced commits."""

import itertools
import os
import sqlite3
import tempfile
from pathlib import Path

from benchmarks.timing import race, report
from toolsluice import Gate, tool


@tool
def update_order(order_id: str, status: str) -> dict:
    """Change an order's status."""
    return {"order_id": order_id, "status": status}


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        policy = Path(folder, "toolsluice.toml")
        policy.write_text('[[rules]]\ndecision = "allow"\ntool = "update_order"')
        session, ids = Gate([update_order], policy).session(), itertools.count()
        bare = sqlite3.connect(Path(folder, "bare.db"), isolation_level=None)
        bare.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (line)")

        def mutation():
            number = next(ids)
            result = session.call(
                "update_order", {"order_id": f"SO{number}", "status": "paid"}, call_id=f"c{number}"
            )
            assert result.ok

        def two_commits():
            for line in ("intent", "result"):
                bare.execute("INSERT INTO log VALUES (?)", (line,))

        times = race({"two bare synced commits": two_commits, "toolsluice": mutation}, calls=50)
        report("An allowed mutation", times, "two bare synced commits")


if __name__ == "__main__":
    main()
