"""Invariant 5, within one process. test_crashes.py and test_races.py use several."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.shop import ALLOW_ALL, CANCEL, events
from toolsluice import ApprovalError, Injected, Tool, ToolError, User, tool

REFUND = {"order_id": "A", "amount": 20}
MAIL = {"to": "a@example.org", "text": "hi"}


def failing(shop, *errors, **metadata):
    """A tool that raises these in turn, and then works."""
    left = list(errors)

    @tool(**metadata)
    def act(idempotency_key: Injected[str]) -> str:
        shop.ran.append(idempotency_key)
        if left:
            raise left.pop(0)
        return "done"

    return act


def eventually(condition):
    give_up = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


def test_identity_is_session_id_turn_tool_and_arguments(shop):
    gate = shop.gate(ALLOW_ALL)
    session = gate.session()
    assert not session.call("update", CANCEL, call_id="c").replayed
    assert session.call("update", CANCEL, call_id="c").replayed
    others = [
        session.call("update", CANCEL, call_id="d"),
        session.call("update", CANCEL, call_id="c", turn=2),
        session.call("update", CANCEL | {"order_id": "B"}, call_id="c"),
        session.call("update", CANCEL, call_id=""),
        session.call("update", CANCEL, call_id=""),
        gate.session().call("update", CANCEL, call_id="c"),
    ]
    assert all(result.ok and not result.replayed for result in others)
    assert len(shop.ran) == 7


def test_reads_run_afresh(shop):
    session = shop.gate().session()
    session.call("query", {"order_id": "A"}, call_id="c")
    shop.orders["A"] = "shipped"
    assert session.call("query", {"order_id": "A"}, call_id="c").value == {"status": "shipped"}


def test_a_repeat_replays_although_its_check_would_now_fail(shop):
    session = shop.gate(ALLOW_ALL).session()
    session.call("update", CANCEL, call_id="c")
    del shop.orders["A"]
    assert session.call("update", CANCEL, call_id="c").replayed


def test_threads_with_one_call_share_one_run(shop):
    session = shop.gate(ALLOW_ALL).session()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: session.call("update", CANCEL, call_id=str(n // 8)), range(8)))
    assert [result.value for result in results] == [{"status": "cancelled"}] * 8
    assert (sum(result.replayed for result in results), len(shop.ran)) == (7, 1)


def test_a_business_key_holds_across_ids_and_sessions_but_not_tenants(shop):
    gate = shop.gate(ALLOW_ALL)
    first = gate.session(user="mei").call("refund", REFUND)
    second = gate.session(user="bo").call("refund", '{"amount": "20.0", "order_id": "A"}')
    assert (second.replayed, second.value) == (True, first.value)
    assert gate.session(user="mei").call("refund", REFUND | {"amount": 30}).code == "check_failed"
    assert shop.ran == [("refund", "A", Decimal(20))]
    assert not gate.session(user=User("mei", tenant="south")).call("refund", REFUND).replayed


def test_a_business_key_shows_no_result_to_one_who_may_not_call(shop):
    gate = shop.gate(ALLOW_ALL + '[[rules]]\ndecision = "deny"\nwhen = "user.id == \'bo\'"')
    gate.session(user="mei").call("refund", REFUND)
    assert gate.session(user="bo").call("refund", REFUND).code == "denied"


def test_two_approvals_of_one_business_key_run_it_once(shop):
    gate = shop.gate()
    sessions = [gate.session(), gate.session()]
    ids = [session.call("refund", REFUND).approval_id for session in sessions]
    gate.approvals.approve_all(ids, by="lin")
    assert [s.resume(id).replayed for s, id in zip(sessions, ids, strict=True)] == [False, True]
    assert len(shop.ran) == 1


def test_the_same_message_again_asks_and_says_so_under_an_allow_rule(shop):
    gate = shop.gate(ALLOW_ALL)
    session = gate.session()
    assert session.call("mail", MAIL, call_id="1").ok
    assert session.delegate("child").call("mail", MAIL).status == "pending"
    again = session.call("mail", MAIL, call_id="2")
    assert "identical" in " ".join(gate.approvals.get(again.approval_id).reasons)
    assert session.call("mail", MAIL | {"text": "other"}).ok
    gate.approvals.approve(again.approval_id, by="lin")
    assert session.resume(again.approval_id).ok
    assert len(shop.ran) == 3


@pytest.mark.parametrize("error", [ConnectionError("reset"), TimeoutError(), SystemExit(1)])
def test_any_other_exception_leaves_a_mutation_unknown_whatever_id_repeats_it(shop, error):
    gate = shop.gate(ALLOW_ALL, failing(shop, error))
    session = gate.session()
    results = [session.call("act", call_id=id) for id in ("1", "1", "2")] + [
        session.delegate("child").call("act")
    ]
    assert [result.code for result in results] == ["outcome_unknown"] * 4
    assert "reset" not in results[0].content
    assert (len(shop.ran), [request.id for request in gate.approvals.unsettled()]) == (
        1,
        [results[0].trace_id],
    )


def test_a_tool_error_is_a_failure_that_a_new_call_may_follow(shop):
    session = shop.gate(ALLOW_ALL, failing(shop, ToolError("closed today", retry=True))).session()
    failed = session.call("act", call_id="1")
    assert (failed.status, failed.code, len(shop.ran)) == ("failed", "tool_error", 1)
    assert "closed today" in failed.content
    assert session.call("act", call_id="1").replayed
    assert session.call("act", call_id="2").ok


@pytest.mark.parametrize("behavior", ["read_only", "idempotent"])
def test_safe_tools_are_retried_with_one_upstream_key(shop, behavior):
    act = failing(shop, ConnectionError(), ToolError("busy", retry=True), behavior=behavior)
    assert shop.gate(ALLOW_ALL, act).session().call("act").ok
    assert (len(shop.ran), len(set(shop.ran))) == (3, 1)


def test_a_later_refusal_does_not_clear_an_earlier_attempt(shop):
    act = failing(shop, ConnectionError(), ToolError("no"), behavior="idempotent")
    assert shop.gate(ALLOW_ALL, act).session().call("act").status == "unknown"


@pytest.mark.parametrize(("ran", "then", "runs"), [(True, "ok", 1), (False, "failed", 1)])
def test_a_person_settles_an_unknown_outcome(shop, ran, then, runs):
    gate = shop.gate(ALLOW_ALL, failing(shop, OSError()))
    session = gate.session()
    id = session.call("act", call_id="1").trace_id
    gate.approvals.settle(id, ran=ran, by="lin")
    assert (session.call("act", call_id="1").status, len(shop.ran)) == (then, runs)
    with pytest.raises(ApprovalError, match="no settling"):
        gate.approvals.settle(id, ran=not ran, by="lin")


@pytest.mark.parametrize(
    ("found", "status", "runs"),
    [("receipt", "ok", 1), (True, "ok", 1), (None, "unknown", 1), (False, "ok", 2)],
)
def test_reconcile_settles_it_when_the_call_is_made_again(shop, found, status, runs):
    act, keys = failing(shop, OSError()), []

    @act.reconcile
    def look(idempotency_key: Injected[str]):
        keys.append(idempotency_key)
        return found

    session = shop.gate(ALLOW_ALL, act).session()
    assert session.call("act", call_id="1").status == "unknown"
    again = session.call("act", call_id="2")
    assert (again.status, len(shop.ran), keys) == (status, runs, shop.ran[:1])
    assert (again.value == "receipt") is (found == "receipt")


def test_a_thread_that_outlives_its_deadline_is_unknown_until_its_late_result(shop):
    go_on = threading.Event()

    @tool(timeout=0.05)
    def slow() -> str:
        go_on.wait(60)
        return "late"

    slow.reconcile(lambda: False)  # wrong while the thread runs, so it must not be asked
    gate = shop.gate(ALLOW_ALL, slow)
    session = gate.session()
    result = session.call("slow", call_id="1")
    assert "still running" in result.detail
    assert (result.status, session.call("slow", call_id="2").status) == ("unknown", "unknown")
    with pytest.raises(ApprovalError, match="still running"):
        gate.approvals.settle(result.trace_id, ran=False, by="lin")
    go_on.set()
    eventually(lambda: ("late", "ok") in events(gate))
    assert session.call("slow", call_id="1").value == "late"


@pytest.mark.parametrize(("behavior", "code"), [("read_only", "timeout"), ("mutation", "outcome_unknown")])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_async_tool_is_cancelled_at_its_deadline(shop, behavior, code, is_async):
    @tool(timeout=0.1, behavior=behavior)
    async def slow() -> None:
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            shop.ran.append("cancelled")
            raise

    session = shop.gate(ALLOW_ALL, slow).session()
    assert (asyncio.run(session.acall("slow")) if is_async else session.call("slow")).code == code
    eventually(lambda: shop.ran == ["cancelled"])


def test_a_cancelled_caller_leaves_a_true_record(shop):
    async def scenario():
        began = asyncio.Event()

        @tool
        async def slow() -> None:
            began.set()
            await asyncio.sleep(60)

        gate = shop.gate(ALLOW_ALL, slow)
        task = asyncio.create_task(gate.session().acall("slow"))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return gate

    assert events(asyncio.run(scenario())) == [("intent", None), ("call", "outcome_unknown")]


def test_after_invalid_output_the_model_is_told_that_it_ran(shop):
    @tool
    def count() -> int:
        shop.ran.append("count")
        return "many"

    session = shop.gate(ALLOW_ALL, count).session()
    results = [session.call("count", call_id="1") for _ in range(2)]
    assert [(result.code, "The tool ran" in result.content) for result in results] == [
        ("invalid_output", True)
    ] * 2
    assert shop.ran == ["count"]


def test_a_repeat_does_not_run_after_retention_has_ended(shop):
    gate = shop.gate(ALLOW_ALL)
    session = gate.session()
    session.call("update", CANCEL, call_id="1")
    with gate.store.transaction():
        assert gate.store.calls.forget(gate.store.now() + 1) == 1
    again = session.call("update", CANCEL, call_id="1")
    assert (again.ok, again.replayed, again.value, len(shop.ran)) == (True, True, None, 1)


@pytest.mark.parametrize("key", [(), ("order", "line")])
def test_spelling_out_a_schemas_default_does_not_make_another_call(shop, key):
    def pay(**arguments):
        shop.ran.append(arguments)
        raise ConnectionError

    fields = {"order": {"type": "string"}, "line": {"type": "integer", "default": 1}}
    imported = Tool.from_schema("pay", "", {"type": "object", "properties": fields}, pay, key=key)
    gate = shop.gate(ALLOW_ALL, imported)
    gate.session(id="a").call("pay", {"order": "A"})
    gate.session(id="b" if key else "a").call("pay", {"order": "A", "line": 1})
    assert shop.ran == [{"order": "A"}]


def test_a_business_key_does_not_take_two_sessions_without_a_user_for_one_person(shop):
    @tool(key="order_id")
    def pay(order_id: str) -> str:
        return "paid to Ann's account"

    @pay.check
    def owns(customer: Injected[str]):
        return customer == "ann"

    gate = shop.gate(ALLOW_ALL, pay)
    results = [
        gate.session(inject={"customer": name}).call("pay", {"order_id": "A"})
        for name in ("ann", "bo", "ann")
    ]
    assert [(one.code, one.replayed) for one in results] == [
        (None, False),
        ("check_failed", False),
        (None, True),
    ]


@pytest.mark.parametrize("nothing", [0, [], {}, ""])
def test_a_reconcile_that_finds_nothing_does_not_make_it_a_success(shop, nothing):
    @tool
    def pay():
        raise ConnectionError

    pay.reconcile(lambda: nothing)
    gate = shop.gate(ALLOW_ALL, pay)
    assert [gate.session(id="a").call("pay").status for _ in range(2)] == ["unknown"] * 2
    assert len(gate.approvals.unsettled()) == 1


def test_the_log_says_which_call_did_an_approved_calls_work(shop):
    gate = shop.gate()
    sessions = [gate.session(), gate.session()]
    ids = [session.call("refund", REFUND).approval_id for session in sessions]
    gate.approvals.approve_all(ids, by="lin")
    assert sessions[0].resume(ids[0]).ok
    second = sessions[1].resume(ids[1])
    assert (second.replayed, second.approval_id) == (True, None)  # not an id that it could never resume
    [joined] = gate.audit.search(trace_id=ids[1], event="joined")
    assert joined.detail == {"successor": ids[0]}
