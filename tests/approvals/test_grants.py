import pytest

from tests.shop import CANCEL
from toolsluice import ApprovalError, GrantTerms, User

OTHER = CANCEL | {"order_id": "B"}


def granted(shop, terms):
    gate = shop.gate()
    session = gate.session(user="mei", id="chat")
    id = session.call("update", CANCEL).approval_id
    gate.approvals.approve(id, by="lin", grant=terms)
    assert session.resume(id).ok
    return gate, session


@pytest.mark.parametrize("any_arguments", [False, True])
@pytest.mark.parametrize("any_session", [False, True])
def test_a_grant_reaches_as_far_as_it_says(shop, any_arguments, any_session):
    gate, session = granted(shop, GrantTerms(any_arguments, any_session))
    assert session.call("update", CANCEL).ok
    assert session.call("update", OTHER).ok is any_arguments
    assert gate.session(user="mei").call("update", CANCEL).ok is any_session
    for stranger in (
        gate.session(user="bo"),
        gate.session(user=User("mei", tenant="south")),
        session.delegate("child"),
    ):
        assert stranger.call("update", CANCEL).status == "pending"


def test_a_grant_runs_out_by_count(shop):
    gate, session = granted(shop, GrantTerms(times=2))
    assert session.check("update", CANCEL).decision == "allow"
    assert [session.call("update", CANCEL).status for _ in range(3)] == ["ok", "ok", "pending"]
    assert gate.grants.list() == []


def test_a_grant_runs_out_by_time(shop):
    _, session = granted(shop, GrantTerms(lasts="1h"))
    shop.clock.advance(hours=1)
    assert session.call("update", CANCEL).status == "pending"


def test_a_revoked_grant_lifts_nothing(shop):
    gate, session = granted(shop, GrantTerms())
    [grant] = gate.grants.list()
    with pytest.raises(ApprovalError):
        gate.grants.revoke(grant.id, by=User("kim", tenant="south"))
    gate.grants.revoke(grant.id, by="lin")
    assert session.call("update", CANCEL).status == "pending"


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ('[[rules]]\ndecision = "deny"\nwhen = "true"', "denied"),
        ('[[rules]]\ndecision = "ask"\ntool = "update"', "approval_required"),
        ('[tools.update]\nrisk = "critical"', "denied"),
        ('[tools.update]\nversion = "2"', "approval_required"),
        ('mode = "ask_all"', "approval_required"),
    ],
)
def test_a_grant_lifts_only_a_soft_ask_of_the_same_tool(shop, policy, code):
    granted(shop, GrantTerms(any_arguments=True))
    assert shop.gate(policy).session(user="mei", id="chat").call("update", OTHER).code == code
    assert len(shop.ran) == 1


def test_a_hard_ask_cannot_be_granted(shop):
    gate = shop.gate('[[rules]]\ndecision = "ask"')
    id = gate.session().call("update", CANCEL).approval_id
    with pytest.raises(ApprovalError, match="cannot be granted"):
        gate.approvals.approve(id, by="lin", grant=GrantTerms())
    assert gate.approvals.get(id).state == "waiting"


@pytest.mark.parametrize(("parent", "status"), [("boss", "pending"), ("helper", "ok")])
def test_a_grant_to_one_agent_is_not_borrowed_by_delegating_to_it(shop, parent, status):
    gate = shop.gate()
    id = gate.session("helper").call("update", CANCEL).approval_id
    gate.approvals.approve(id, by="lin", grant=GrantTerms(any_session=True))
    assert gate.session(parent).delegate("helper").call("update", CANCEL).status == status


@pytest.mark.parametrize("grant", [None, GrantTerms()])
def test_leave_to_run_a_command_in_one_folder_does_not_hold_in_another(shop, tmp_path, grant):
    gate = shop.gate('preset = "coding"')
    session = gate.session()

    def publish(folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        return session.admit("Bash", {"command": "npm publish"}, cwd=str(tmp_path / folder), inbox_only=True)

    request = gate.approvals.approve(publish("draft").approval_id, by="lin", grant=grant)
    assert [publish(folder).status for folder in ("live", "draft", "live")] == ["pending", "ok", "pending"]
    assert f"in the folder {tmp_path / 'draft'}" in request.effects
