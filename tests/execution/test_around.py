import asyncio
import contextvars
import sqlite3
import threading
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import pytest

from toolsluice import Gate, Injected, tool


def gate_for(*tools, around=None):
    return Gate(tools, store="memory", around=around, approver=lambda request: True)


def test_a_transaction_commits_before_success_is_recorded(tmp_path):
    @tool(timeout=None)
    def add(parent: int, db: Injected[sqlite3.Connection]) -> None:
        db.execute("INSERT INTO child VALUES (?)", (parent,))

    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.executescript(
            "PRAGMA foreign_keys = ON;"
            "CREATE TABLE parent (id INTEGER PRIMARY KEY); INSERT INTO parent VALUES (1);"
            "CREATE TABLE child (parent REFERENCES parent DEFERRABLE INITIALLY DEFERRED);"
        )
        session = gate_for(add, around=lambda execution: execution.injected["db"]).session(inject={"db": db})
        assert session.call("add", {"parent": 1}).ok
        assert session.call("add", {"parent": 2}).status == "unknown"  # it is the commit that fails
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        assert db.execute("SELECT * FROM child").fetchall() == [(1,)]


@pytest.mark.parametrize("async_tool", [False, True])
@pytest.mark.parametrize("async_around", [False, True])
@pytest.mark.parametrize("async_caller", [False, True])
def test_every_mix_of_sync_and_async_runs_inside_it(async_tool, async_around, async_caller):
    steps, request = [], contextvars.ContextVar("request")

    @contextmanager
    def plain():
        steps.append("begin")
        yield
        steps.append("commit")

    @asynccontextmanager
    async def awaiting():
        with plain():
            yield

    def work() -> None:
        steps.append(request.get())

    async def async_work() -> None:
        work()

    act = tool(async_work if async_tool else work, name="act")
    session = gate_for(act, around=awaiting if async_around else plain).session()
    request.set("run")
    assert (asyncio.run(session.acall("act")) if async_caller else session.call("act")).ok
    assert steps == ["begin", "run", "commit"]


def test_a_failure_to_enter_means_that_nothing_ran():
    ran = []

    def around():
        raise ConnectionError("no database")

    result = gate_for(tool(lambda: ran.append(1), name="act"), around=around).session().call("act")
    assert (result.status, result.code, ran) == ("refused", "unavailable", [])


def test_a_swallowed_exception_is_no_success():
    gate = gate_for(tool(lambda: 1 / 0, name="act"), around=lambda: suppress(Exception))
    assert gate.session().call("act").status == "unknown"


@pytest.mark.parametrize(("timeout", "same_thread"), [(None, True), (5, False)])
def test_only_a_tool_without_a_deadline_runs_on_the_callers_thread(timeout, same_thread):
    where = tool(lambda: threading.get_ident(), name="where", timeout=timeout)
    assert (gate_for(where).session().call("where").value == threading.get_ident()) is same_thread
