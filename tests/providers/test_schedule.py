"""Reads run side by side, and mutations alone and in order."""

import asyncio
import sqlite3
import threading
import time
from contextvars import ContextVar

import pytest

from tests.providers.wire import Says, response
from toolsluice import Gate, tool
from toolsluice.tools.kinds import Sql


def calling(*calls):
    return response("openai", Says([(f"c{n}", *call) for n, call in enumerate(calls)]))


def session_with(*tools, **options):
    return Gate(tools, store="memory", **options).session()


def test_reads_run_side_by_side_with_the_callers_context(handle):
    meeting, request = threading.Barrier(3, timeout=30), ContextVar("request")

    @tool(behavior="read_only")
    def meet() -> str:
        """Wait for the others."""
        meeting.wait()
        return request.get()

    @tool(behavior="read_only")
    async def meet_async() -> str:
        """Wait for the others."""
        await asyncio.to_thread(meeting.wait)
        return request.get()

    request.set("r1")
    calls = calling(("meet", {}), ("invented", {}), ("meet_async", {}), ("meet", {}))
    turn = handle(session_with(meet, meet_async), calls)
    assert [result.value for result in turn.results] == ["r1", None, "r1", "r1"]


def test_a_read_sees_the_mutations_before_it_and_none_after(handle):
    written = []

    @tool(behavior="read_only")
    def read() -> list[int]:
        """Read slowly."""
        time.sleep(0.02)
        return list(written)

    @tool(risk="low")
    def write(n: int) -> None:
        """Write; the earlier, the slower."""
        time.sleep(0.06 / n)
        written.append(n)

    reading, writes = ("read", {}), [("write", {"n": n}) for n in (1, 2, 3)]
    turn = handle(session_with(read, write), calling(reading, writes[2], reading, *writes[:2], reading))
    assert [result.value for result in turn.results] == [[], None, [3], None, None, [3, 1, 2]]


def test_a_read_only_tool_that_is_handed_a_write_keeps_its_place(handle):
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute("CREATE TABLE t (n)")

    @tool(behavior="read_only")
    def query(statement: Sql) -> list[tuple[int]]:
        """Run a statement."""
        return database.execute(statement).fetchall()

    def approve_slowly(request):
        time.sleep(0.05)
        return True

    calls = [("query", {"statement": text}) for text in ("INSERT INTO t VALUES (1)", "SELECT n FROM t")]
    turn = handle(session_with(query, approver=approve_slowly), calling(*calls))
    assert turn.results[1].value == [(1,)]


def test_a_tool_without_a_deadline_stays_on_the_callers_thread(handle):
    database = sqlite3.connect(":memory:")  # refuses every other thread

    @tool(behavior="read_only", timeout=None)
    def double(n: int) -> int:
        """Double a number."""
        return database.execute("SELECT 2 * ?", (n,)).fetchone()[0]

    turn = handle(session_with(double), calling(("double", {"n": 1}), ("double", {"n": 2})))
    assert [result.value for result in turn.results] == [2, 4]


def test_an_approver_is_asked_about_reads_on_the_callers_thread_and_in_order():
    asked = []

    @tool(behavior="read_only", risk="medium")
    def peek(n: int) -> int:
        """Look at something private."""
        return n

    def approver(request):
        asked.append((request.arguments["n"], threading.get_ident()))
        return True

    session_with(peek, approver=approver).handle(calling(*[("peek", {"n": n}) for n in range(3)]))
    assert asked == [(n, threading.get_ident()) for n in range(3)]


def test_after_a_cancellation_no_more_calls_start_and_handling_again_finishes_the_rest(gate, basket):
    began = asyncio.Event()

    @tool(behavior="read_only")
    async def hang_once() -> None:
        """Hang, the first time."""
        if not began.is_set():
            began.set()
            await asyncio.Event().wait()

    gate.register(hang_once)
    session = gate.session()
    calls = calling(("add", {"item": "apple"}), ("hang_once", {}), ("add", {"item": "pear"}))

    async def cancel():
        task = asyncio.create_task(session.ahandle(calls))
        await began.wait()
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert basket == ["apple"]
    session.handle(calls)
    assert basket == ["apple", "pear"]
