import asyncio
import threading
import time

import pytest

from tests.shop import ALLOW_ALL
from toolsluice import Injected, Label, ToolError, tool

PAY = {"invoice": "A"}


class Books:
    """`pay` says that it paid, but only writes that down while `works` is set."""

    def __init__(self, works=True, timeout=60):
        self.runs, self.paid, self.go = 0, set(), threading.Event()
        self.go.set()

        @tool(timeout=timeout)
        def pay(invoice: str) -> dict:
            """Pay an invoice."""
            self.runs += 1
            self.go.wait(30)
            if works is None:
                raise ConnectionError
            if works:
                self.paid.add(invoice)
            return {"receipt": "R1"}

        self.pay = pay

    def is_paid(self, invoice):
        return invoice in self.paid


def session_of(shop, books, postcondition=None, **options):
    books.pay.postcondition(postcondition or books.is_paid)
    gate = shop.gate(ALLOW_ALL, tools=[books.pay])
    return gate, gate.session(id="chat", **options)


def test_it_gets_arguments_result_preview_and_injected_values(shop):
    books, got = Books(), []
    books.pay.preview(lambda: len(books.paid))

    def holds(invoice, result, preview, db: Injected[str]):
        got.append((invoice, result, preview, db, set(books.paid)))
        return True

    _, session = session_of(shop, books, holds, inject={"db": "main"})
    assert session.call("pay", PAY).ok
    assert got == [("A", {"receipt": "R1"}, 0, "main", {"A"})]


def refuses():
    raise ToolError("still open")


def needs_more(db: Injected[str]):
    return True


@pytest.mark.parametrize(
    ("postcondition", "cause", "told"),
    [
        (lambda: False, "does not hold", False),
        (lambda: "still open", "does not hold: still open", True),
        (refuses, "does not hold: still open", True),
        (lambda: None, "must return True", False),
        (lambda: {"paid": False}, "must return True", False),
        (lambda: {}["still open"], "could not be checked: KeyError", False),
        (needs_more, 'needs the injected value "db"', False),
    ],
)
def test_an_unconfirmed_mutation_is_unknown_and_does_not_run_again(shop, postcondition, cause, told):
    books = Books()
    gate, session = session_of(shop, books, postcondition)
    first = session.call("pay", PAY, call_id="1")
    assert (first.status, first.code, first.value) == ("unknown", "outcome_unknown", {"receipt": "R1"})
    assert cause in first.detail
    assert ("still open" in first.content) == told
    assert "R1" not in first.content
    assert [record.detail["cause"] for record in gate.audit.search(event="call")] == [first.detail]

    restarted = shop.gate(ALLOW_ALL, tools=[books.pay]).session(id="chat")
    for id in ("1", "2"):
        assert restarted.call("pay", PAY, call_id=id)[:3] == first[:3]
    assert books.runs == 1


def test_a_postcondition_that_hangs_does_not_confirm(shop):
    release = threading.Event()
    _, session = session_of(shop, Books(timeout=0.5), lambda: release.wait(30))
    assert session.call("pay", PAY).status == "unknown"
    release.set()


def test_only_a_person_frees_an_unconfirmed_call(shop):
    books = Books(works=False)
    books.pay.reconcile(lambda: False)
    gate, session = session_of(shop, books)
    first = session.call("pay", PAY)
    assert (session.call("pay", PAY).status, books.runs) == ("unknown", 1)
    gate.approvals.settle(first.trace_id, ran=False, by=Label("lin"))
    session.call("pay", PAY)
    assert books.runs == 2


@pytest.mark.parametrize("found", [True, {"receipt": "R1"}])
@pytest.mark.parametrize(("paid", "status"), [({"A"}, "ok"), (set(), "unknown")])
def test_what_a_reconcile_finds_must_be_confirmed_too(shop, found, paid, status):
    books = Books(works=None)
    books.pay.reconcile(lambda: found)
    gate, session = session_of(shop, books)
    session.call("pay", PAY)
    books.paid = paid
    assert (session.call("pay", PAY).status, books.runs) == (status, 1)
    assert len(list(gate.audit.search(event="settled"))) == len(paid)


@pytest.mark.parametrize(("works", "status"), [(True, "ok"), (False, "unknown")])
def test_a_late_result_must_be_confirmed_too(shop, works, status):
    books = Books(works, timeout=0.5)
    books.go.clear()
    gate, session = session_of(shop, books)
    assert session.call("pay", PAY, call_id="1").status == "unknown"
    books.go.set()
    while not (late := list(gate.audit.search(event="late"))):
        time.sleep(0.01)
    assert late[0].status == status
    assert (session.call("pay", PAY, call_id="1").status, books.runs) == (status, 1)


def test_it_is_not_asked_about_a_call_that_failed_or_was_rehearsed(shop):
    asked = []
    gate, session = session_of(shop, Books(works=None), lambda: asked.append(1))
    session.call("pay", PAY)
    assert gate.session(dry_run=True).call("pay", PAY).dry_run
    assert asked == []


def test_an_async_postcondition_holds_for_both_drivers(shop):
    async def only_a(invoice):
        return invoice == "A"

    _, session = session_of(shop, Books(), only_a)
    assert [session.call("pay", {"invoice": id}).status for id in "AB"] == ["ok", "unknown"]
    assert [asyncio.run(session.acall("pay", {"invoice": id})).status for id in "AC"] == ["ok", "unknown"]


def test_a_read_that_fails_it_is_withheld(shop):
    query = shop.query.replace()
    query.postcondition(lambda result: result["status"] == "shipped")
    result = shop.gate(tools=[query]).session().call("query", {"order_id": "A"})
    assert (result.status, result.code) == ("failed", "invalid_output")
    assert "paid" not in result.content


def test_a_call_that_a_host_ran_must_be_confirmed_too(shop):
    _, session = session_of(shop, Books())
    assert session.admit("pay", PAY, call_id="1").ok
    assert session.settle("pay", PAY, call_id="1", output={"receipt": "R1"}).status == "unknown"
