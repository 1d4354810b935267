import pytest

from tests.shop import ALLOW_ALL, CANCEL, events
from toolsluice import ApprovalError, Injected, ToolError, User, tool


def test_a_dry_run_previews_every_write_and_runs_none(shop):
    gate = shop.gate()
    session = gate.session(id="trial", dry_run=True)
    result = session.call("update", CANCEL)
    assert (result.dry_run, result.value) == (True, {"before": "paid", "after": "cancelled"})
    assert "not run" in result.content
    assert session.delegate("child").call("refund", {"order_id": "A", "amount": 1}).dry_run
    assert gate.session(id="trial").call("update", CANCEL).dry_run
    assert session.call("erase", {"order_id": "A"}).code == "denied"
    assert session.call("query", {"order_id": "A"}).value == {"status": "paid"}
    assert (shop.ran, gate.approvals.list()) == ([("query", "A")], [])


def test_a_session_is_undone_newest_first_and_once(shop):
    gate = shop.gate(ALLOW_ALL)
    session = gate.session(id="chat")
    session.add_user_message("Hold it, and tell a@example.org")
    session.call("update", CANCEL | {"status": "held"}, call_id="1")
    session.call("mail", {"to": "a@example.org", "text": "hi"})
    session.delegate("child").call("update", CANCEL)
    gate.session().call("update", CANCEL | {"order_id": "B"})

    report = shop.gate().undo(session="chat", by="lin")
    assert [(one.tool, one.status) for one in report] == [
        ("update", "undone"),
        ("mail", "skipped"),
        ("update", "undone"),
    ]
    assert {one.status for one in gate.undo(session="chat", by="lin")} == {"skipped"}
    assert session.call("update", CANCEL | {"status": "held"}, call_id="1").status == "refused"
    assert [step for step in shop.ran if step[0] == "undo"] == [("undo", "A", "held"), ("undo", "A", "paid")]
    assert shop.orders == {"A": "paid", "B": "cancelled"}
    assert events(gate, approver="lin") == [("undo_intent", None), ("undo", "undone")] * 2


@pytest.mark.parametrize(("error", "status"), [(ToolError("too late"), "failed"), (OSError(), "unknown")])
def test_an_undo_that_fails_stops_the_rest(shop, error, status):
    @tool
    def ship() -> None:
        pass

    @ship.undo
    def recall():
        shop.ran.append("recall")
        raise error

    gate = shop.gate(ALLOW_ALL, ship)
    session = gate.session()
    session.call("update", CANCEL)
    session.call("ship")
    for _ in range(2):
        assert [one.status for one in gate.undo(session=session.id, by="lin")] == [status]
    assert shop.orders["A"] == "cancelled"
    assert shop.ran.count("recall") == (2 if status == "failed" else 1)


def test_an_undo_gets_the_user_and_result_and_frees_the_business_key(shop):
    @tool(key="seat")
    def book(seat: int, idempotency_key: Injected[str]) -> dict:
        return {"ticket": idempotency_key}

    @book.undo
    def cancel(result, user: Injected[User]):
        shop.ran.append((user.id, result))

    gate = shop.gate(ALLOW_ALL, book)
    session = gate.session(user=User("mei", tenant="north"))
    first = session.call("book", {"seat": 1})
    with pytest.raises(ApprovalError):
        gate.undo(first.trace_id, by=User("kim", tenant="south"))
    gate.undo(first.trace_id, by="lin")
    second = session.call("book", {"seat": 1})
    assert shop.ran == [("mei", first.value)]
    assert second.ok
    assert second.value != first.value
