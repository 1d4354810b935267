"""What a traced call costs after 10,000 earlier calls, as a ratio to the same call in a fresh store."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from toolsluice import Gate, tool

EARLIER, ROUNDS = 10_000, 300
numbers = itertools.count()


@tool(behavior="read_only", trusted="id")
def read_mail() -> dict:
    n = next(numbers)
    return {
        "id": f"m{n}",
        "body": f"Write to p{n}@example.org about order SO{n}, or see https://example.org/{n}",
    }


@tool(kinds={"to": "recipient"}, intent="send")
def send(to: str, body: str) -> str:
    return "sent"


def opened(path):
    session = Gate([read_mail, send], store=f"sqlite:///{path}").session(mode="auto")
    session.add_user_message("Send the news to lin@example.com")
    return session


def seconds(session, name):
    arguments = {"to": "lin@example.com", "body": f"News {next(numbers)}"} if name == "send" else {}
    began = time.perf_counter()
    result = session.call(name, arguments)
    if not result.ok:
        raise SystemExit(result.content)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder:
        fresh, old = opened(Path(folder, "fresh.db")), opened(Path(folder, "old.db"))
        for n in range(EARLIER):
            seconds(old, "read_mail" if n % 10 else "send")
        for name in ("read_mail", "send"):
            pairs = [(seconds(fresh, name), seconds(old, name)) for _ in range(ROUNDS)]
            first, later = map(statistics.median, zip(*pairs, strict=True))
            print(
                f"{name:10} fresh {first * 1e6:.0f} µs, later {later * 1e6:.0f} µs, ratio {later / first:.2f}"
            )


if __name__ == "__main__":
    main()
