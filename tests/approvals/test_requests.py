"""Invariant 4: what the person approved is what runs, and an approval is spent once."""

import asyncio
import datetime
import threading
from decimal import Decimal

import pytest

from tests.shop import ALLOW_ALL, CANCEL, PEOPLE, events
from toolsluice import Answer, ApprovalError, Label, ToolError, User, tool
from toolsluice.tools.kinds import Secret, WritePath

RULE = '[[rules]]\ndecision = "ask"\ntool = "{tool}"\n{keys}\n'


def ask(shop, policy="", name="update", arguments=CANCEL, user="mei", **options):
    gate = shop.gate(policy, **options)
    session = gate.session(user=user, id="chat")
    return gate, session, session.call(name, arguments, call_id="c1")


def test_an_approved_call_runs_once_from_any_gate_on_the_store(shop):
    _, session, result = ask(shop)
    assert (result.status, result.code, shop.ran) == ("pending", "approval_required", [])
    assert session.resume(result.approval_id).status == "pending"

    shop.gate(tools=[]).approvals.approve(result.approval_id, by="lin")
    restarted = shop.gate()
    [request] = restarted.approvals.approved()
    first = restarted.session(request.agent, request.user, request.session).resume(request.id)
    again = [session.resume(result.approval_id), session.call("update", CANCEL, call_id="c1")]

    assert (first.status, first.replayed, first.value) == ("ok", False, {"status": "cancelled"})
    assert [(r.replayed, r.value, r.content) for r in again] == [(True, first.value, first.content)] * 2
    assert shop.ran == [("update", "A", "cancelled")]


def test_an_approval_covers_no_other_call(shop):
    gate, session, result = ask(shop)
    gate.approvals.approve(result.approval_id, by="lin")
    other = gate.session(user="mei", id="other")

    assert session.call("update", CANCEL | {"order_id": "B"}, call_id="c1").status == "pending"
    assert other.call("update", CANCEL, call_id="c1").status == "pending"
    assert other.resume(result.approval_id).code == "not_permitted"
    assert shop.ran == []
    assert session.resume(result.approval_id).ok
    assert session.call("update", CANCEL, call_id="c2").status == "pending"


def test_a_retry_under_a_new_id_joins_the_request(shop):
    gate, session, result = ask(shop)
    reordered = '{"status": "cancelled", "order_id": "A"}'
    assert session.call("update", reordered, call_id="c2").approval_id == result.approval_id
    assert len(gate.approvals.list()) == 1

    gate.approvals.approve(result.approval_id, by="lin")
    assert session.call("update", CANCEL).ok
    assert all(session.call("update", CANCEL, call_id=id).replayed for id in ("c1", "c2"))
    assert len(shop.ran) == 1


def test_a_denial_and_its_reason_reach_the_model(shop):
    gate, session, result = ask(shop)
    gate.approvals.deny(result.approval_id, by="lin", reason="It has shipped")
    for denied in (session.resume(result.approval_id), session.call("update", CANCEL, call_id="c1")):
        assert denied.code == "approval_denied"
        assert "It has shipped" in denied.content
    with pytest.raises(ApprovalError, match="denied"):
        gate.approvals.approve(result.approval_id, by="ana")
    assert shop.ran == []


@pytest.mark.parametrize(("keys", "minutes"), [("", 15), ('expires = "2d"', 2880)])
def test_silence_is_no(shop, keys, minutes):
    gate, session, result = ask(shop, RULE.format(tool="update", keys=keys))
    shop.clock.advance(minutes=minutes, seconds=-1)
    assert len(gate.approvals.list()) == 1
    shop.clock.advance(seconds=1)
    with pytest.raises(ApprovalError, match="expired"):
        gate.approvals.approve(result.approval_id, by="lin")
    assert session.resume(result.approval_id).code == "approval_expired"
    assert events(gate).count(("expired", None)) == 1
    assert shop.ran == []


def test_a_changed_world_asks_again(shop):
    gate, session, result = ask(shop)
    gate.approvals.approve(result.approval_id, by="lin")
    shop.orders["A"] = "shipped"

    stale = session.resume(result.approval_id)
    [request] = gate.approvals.list()
    assert (stale.code, stale.approval_id, shop.ran) == ("stale_preview", request.id, [])
    assert (request.preview["before"], request.approved_by) == ("shipped", ())
    assert session.resume(result.approval_id).status == "pending"

    gate.approvals.approve(request.id, by="lin")
    assert session.call("update", CANCEL, call_id="c1").ok
    assert shop.orders["A"] == "cancelled"


def test_a_new_version_of_the_tool_asks_again(shop):
    gate, _, result = ask(shop)
    gate.approvals.approve(result.approval_id, by="lin")
    upgraded = shop.gate(tools=[shop.update.replace(version=2)])
    assert upgraded.session(user="mei", id="chat").resume(result.approval_id).code == "stale_preview"
    assert shop.ran == []


def test_a_link_that_was_turned_elsewhere_asks_again(shop, tmp_path):
    @tool
    def save(path: WritePath) -> None:
        shop.ran.append(path)

    (tmp_path / "out").symlink_to("notes.txt")
    gate, session, result = ask(shop, name="save", arguments={"path": "out"}, tools=[save])
    gate.approvals.approve(result.approval_id, by="lin")
    (tmp_path / "out").unlink()
    (tmp_path / "out").symlink_to("ledger.txt")
    assert (session.resume(result.approval_id).code, shop.ran) == ("stale_preview", [])


def test_tomorrow_stays_the_day_that_was_approved(shop):
    @tool
    def ship(on: datetime.date) -> None:
        shop.ran.append(on)

    gate, session, result = ask(shop, name="ship", arguments={"on": "tomorrow"}, tools=[ship])
    assert gate.approvals.approve(result.approval_id, by="lin").arguments == {"on": "2026-03-03"}
    shop.clock.advance(hours=2)
    assert session.call("ship", {"on": "tomorrow"}, call_id="c1").ok
    assert shop.ran == [datetime.date(2026, 3, 3)]


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ('[[rules]]\ndecision = "deny"\nwhen = "args.status == \'cancelled\'"', "denied"),
        ('[agents.default]\ntools = ["query"]', "not_permitted"),
        (PEOPLE + RULE.format(tool="update", keys="approvers = 2"), "approval_required"),
    ],
)
def test_the_policy_is_asked_again_on_resume(shop, policy, code):
    gate, _, result = ask(shop)
    gate.approvals.approve(result.approval_id, by="lin")
    assert shop.gate(policy).session(user="mei", id="chat").resume(result.approval_id).code == code
    assert not shop.gate().session(user="mei", id="chat").resume(result.approval_id).ok
    assert shop.ran == []


def test_checks_run_again_on_resume(shop):
    gate, session, result = ask(shop)
    gate.approvals.approve(result.approval_id, by="lin")
    del shop.orders["A"]
    assert (session.resume(result.approval_id).code, shop.ran) == ("check_failed", [])


def test_a_process_that_lacks_the_tool_leaves_the_approval_alone(shop):
    gate, session, result = ask(shop)
    gate.approvals.approve(result.approval_id, by="lin")
    assert (
        shop.gate(tools=[]).session(user="mei", id="chat").resume(result.approval_id).code == "unknown_tool"
    )
    assert session.resume(result.approval_id).ok


def test_an_approver_who_has_lost_the_role_no_longer_counts(shop):
    rule = RULE.format(tool="update", keys='approver_role = "manager"')
    gate, _, result = ask(shop, PEOPLE + rule)
    gate.approvals.approve(result.approval_id, by="lin")
    later = shop.gate(PEOPLE.replace("[users.lin]", "[users.other]") + rule)
    assert (later.session(user="mei", id="chat").resume(result.approval_id).status, shop.ran) == (
        "pending",
        [],
    )


def test_a_quorum_needs_different_authenticated_people_with_the_role(shop):
    keys = 'approvers = 2\napprover_role = "manager"\nself_approval = false'
    gate, session, result = ask(shop, PEOPLE + RULE.format(tool="update", keys=keys))
    assert gate.approvals.approve(result.approval_id, by="lin").state == "waiting"
    for by, why in [
        ("lin", "already"),
        (User("lin", roles="manager"), "already"),
        ("mei", "someone else"),
        ("bo", "role manager"),
        ("stranger", "only a name"),
        (Label("ana"), "only a name"),
    ]:
        with pytest.raises(ApprovalError, match=why):
            gate.approvals.approve(result.approval_id, by=by)
    assert session.resume(result.approval_id).status == "pending"

    gate.approvals.approve(result.approval_id, by=User("kim", roles="manager"))
    assert session.resume(result.approval_id).ok
    assert [record.approver for record in gate.audit.search(outcome="ok")] == ["lin, kim"]


@pytest.mark.parametrize(("by", "authenticated"), [("lin", True), (Label("lin"), False), ("someone", False)])
def test_the_log_tells_a_label_from_a_login(shop, by, authenticated):
    gate, _, result = ask(shop, PEOPLE)
    gate.approvals.approve(result.approval_id, by=by)
    assert [r.detail["authenticated"] for r in gate.audit.search(event="approved")] == [authenticated]


def test_a_critical_call_needs_its_name_typed(shop):
    gate, session, result = ask(shop, RULE.format(tool="erase", keys=""), "erase", {"order_id": "A"})
    for typed in (None, "yes"):
        with pytest.raises(ApprovalError, match="critical"):
            gate.approvals.approve(result.approval_id, by="lin", confirm=typed)
    gate.approvals.approve(result.approval_id, by="lin", confirm="erase")
    assert session.resume(result.approval_id).ok
    assert shop.ran == [("erase", "A")]


def test_tenants_neither_see_nor_answer_each_other(shop):
    gate, _, result = ask(shop, user=User("mei", tenant="north"))
    for outsider in (User("lin", tenant="south"), User("lin")):
        assert gate.approvals.list(by=outsider) == []
        for act in (gate.approvals.get, gate.approvals.approve, gate.approvals.deny):
            with pytest.raises(ApprovalError, match="no request"):
                act(result.approval_id, by=outsider)
    assert gate.approvals.approve(result.approval_id, by=User("lin", tenant="north")).state == "approved"


def test_a_batch_is_answered_whole_or_not_at_all(shop):
    gate, session, first = ask(shop)
    ids = [first.approval_id, session.call("update", CANCEL | {"order_id": "B"}).approval_id]
    with pytest.raises(ApprovalError):
        gate.approvals.approve_all([*ids, "0" * 16], by="lin")
    assert len(gate.approvals.list()) == 2
    gate.approvals.approve_all(ids, by="lin")
    assert [session.resume(id).status for id in ids] == ["ok", "ok"]


def test_an_edit_runs_in_place_of_the_original_and_the_model_is_told(shop):
    gate, session, result = ask(shop, name="refund", arguments='{"order_id": "A", "amount": 19.90}')
    gate.approvals.approve(result.approval_id, by="lin", arguments={"amount": Decimal("9.10")})
    done = session.resume(result.approval_id)
    assert shop.ran == [("refund", "A", Decimal("9.10"))]
    assert "changed the arguments" in done.content
    assert "9.10" in done.content


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ({"status": "lost"}, "denied"),
        ({"order_id": "Z"}, "check_failed"),
        ({"status": "gift"}, "approval_required"),
    ],
)
def test_an_edit_passes_the_whole_gate_again(shop, edit, code):
    policy = '[[rules]]\ndecision = "deny"\nwhen = "args.status == \'lost\'"\n'
    policy += RULE.format(tool="update", keys="when = \"args.status == 'gift'\"\napprovers = 2")
    _, session, result = ask(shop, policy)
    shop.gate(policy, tools=[], partial=True).approvals.approve(result.approval_id, by="lin", arguments=edit)
    assert (session.resume(result.approval_id).code, shop.ran) == (code, [])


def test_an_edit_does_not_excuse_a_changed_world(shop):
    gate, session, result = ask(shop)
    gate.approvals.approve(result.approval_id, by="lin", arguments={"status": "held"})
    shop.orders["A"] = "shipped"
    assert (session.resume(result.approval_id).code, shop.ran) == ("stale_preview", [])


def test_an_edit_drops_earlier_votes_and_cannot_be_approved_by_the_old_id(shop):
    gate, _, result = ask(shop, PEOPLE + RULE.format(tool="update", keys="approvers = 2"))
    gate.approvals.approve(result.approval_id, by="lin")
    edited = gate.approvals.approve(result.approval_id, by="ana", arguments={"status": "held"})
    assert (edited.state, edited.approved_by, edited.predates_edit) == ("waiting", ("ana",), True)
    with pytest.raises(ApprovalError, match=f"replaced by {edited.id}"):
        gate.approvals.approve(result.approval_id, by="bo")


def test_a_bad_edit_leaves_the_request_as_it_was(shop):
    gate, _, result = ask(shop)
    with pytest.raises(ApprovalError, match="status"):
        gate.approvals.approve(result.approval_id, by="lin", arguments={"status": 5})
    assert [request.arguments for request in gate.approvals.list()] == [CANCEL]


def test_a_masked_field_keeps_its_value_through_an_edit(shop):
    @tool
    def log_in(name: str, phrase: Secret) -> None:
        shop.ran.append((name, phrase))

    gate, session, result = ask(
        shop, name="log_in", arguments={"name": "a", "phrase": "tiger lily"}, tools=[log_in]
    )
    shown = gate.approvals.get(result.approval_id).arguments
    with pytest.raises(ApprovalError, match="masked"):
        gate.approvals.approve(result.approval_id, by="lin", arguments={"phrase": shown["phrase"] + "!"})
    gate.approvals.approve(result.approval_id, by="lin", arguments=shown | {"name": "b"})
    assert "tiger" not in session.resume(result.approval_id).content
    assert shop.ran == [("b", "tiger lily")]


def test_an_approved_read_runs_once_and_then_asks_afresh(shop):
    gate, session, result = ask(shop, RULE.format(tool="query", keys=""), "query", {"order_id": "A"})
    assert session.call("query", {"order_id": "A"}, call_id="c2").approval_id == result.approval_id
    gate.approvals.approve(result.approval_id, by="lin")
    assert session.call("query", {"order_id": "A"}, call_id="c1").ok
    assert session.resume(result.approval_id).replayed
    assert session.call("query", {"order_id": "A"}, call_id="c1").status == "pending"
    assert len(shop.ran) == 1


def test_a_waiting_call_runs_once_a_rule_allows_it(shop):
    gate, _, result = ask(shop)
    assert shop.gate(ALLOW_ALL).session(user="mei", id="chat").resume(result.approval_id).ok
    assert (gate.approvals.list(), len(shop.ran)) == ([], 1)


def test_a_caller_can_wait_for_the_answer(shop):
    _, session, result = ask(shop)
    assert session.resume(result.approval_id, wait=0.1).status == "pending"
    threading.Timer(0.2, lambda: shop.gate().approvals.approve(result.approval_id, by="lin")).start()
    assert asyncio.run(session.acall("update", CANCEL, wait=60)).ok


def _broken(request):
    raise RuntimeError("no screen")


async def _later(request):
    return True


@pytest.mark.parametrize(
    ("approver", "outcome"),
    [
        (lambda request: True, "ok"),
        (_later, "ok"),
        (lambda request: Answer(True, "lin"), "ok"),
        (lambda request: False, "approval_denied"),
        (lambda request: None, "approval_required"),
        (lambda request: "no", "approval_required"),
        (lambda request: Answer("no"), "approval_required"),
        (_broken, "approval_required"),
    ],
)
def test_only_a_plain_yes_from_an_in_line_approver_runs_the_call(shop, approver, outcome):
    _, session, result = ask(shop, approver=approver)
    other = asyncio.run(session.acall("update", CANCEL | {"order_id": "B"}))
    assert (result.code or result.status, other.code or other.status) == (outcome, outcome)
    assert len(shop.ran) == (2 if outcome == "ok" else 0)


def test_the_world_can_change_while_an_in_line_approver_thinks(shop):
    def approver(request):
        shop.orders["A"] = "shipped"
        return True

    assert (ask(shop, approver=approver)[2].code, shop.ran) == ("stale_preview", [])


def test_an_in_line_yes_that_comes_too_late_is_no(shop):
    def approver(request):
        shop.clock.advance(minutes=16)
        return True

    assert (ask(shop, approver=approver)[2].code, shop.ran) == ("approval_expired", [])


@pytest.mark.parametrize("after_the_edit", ["", '[[rules]]\ndecision = "allow"\nrun = "ls *"'])
def test_an_edit_never_lets_a_host_run_the_original(shop, after_the_edit):
    gate = shop.gate(f'preset = "coding"\n[[rules]]\ndecision = "ask"\nrun = "rm *"\n{after_the_edit}')
    session, original = gate.session(), {"command": "rm -r src"}
    id = session.admit("Bash", original, host_asks=False).approval_id
    gate.approvals.approve(id, by="lin", arguments={"command": "ls a.tmp" if after_the_edit else "rm a.tmp"})
    refused = session.admit("Bash", original, host_asks=False)
    assert (refused.code, "a.tmp" in refused.content) == ("approval_denied", True)


def test_tomorrow_in_an_edit_is_the_day_after_the_edit(shop):
    @tool
    def book(day: datetime.date) -> None:
        shop.ran.append(day)

    session = shop.gate("", book).session(timezone="UTC")
    id = session.call("book", {"day": "2026-03-10"}).approval_id
    inbox = shop.gate("").approvals  # as on the command line, which does not have the tool
    assert inbox.approve(id, by="lin", arguments={"day": "tomorrow"}).arguments == {"day": "2026-03-03"}
    shop.clock.advance(hours=2)
    assert session.resume(id).ok
    assert shop.ran == [datetime.date(2026, 3, 3)]


def test_a_check_that_says_to_retry_leaves_the_approval_alone(shop):
    busy = []

    @tool
    def ship() -> None:
        shop.ran.append("shipped")

    @ship.check
    def stock():
        if busy:
            raise ToolError(busy.pop(), retry=True)

    gate = shop.gate("", ship)
    session = gate.session()
    id = gate.approvals.approve(session.call("ship").approval_id, by="lin").id
    busy.append("The warehouse is busy.")
    assert [session.resume(id).code for _ in range(2)] == ["check_failed", None]
    assert shop.ran == ["shipped"]


def test_an_async_approver_that_never_answers_lets_the_request_expire(shop):
    async def away(request):
        shop.clock.advance(seconds=2)
        await asyncio.Event().wait()

    policy = RULE.format(tool="wait", keys='expires = "1s"')
    session = shop.gate(policy, tool(lambda: None, name="wait", timeout=None), approver=away).session()
    assert session.call("wait").code == "approval_expired"
