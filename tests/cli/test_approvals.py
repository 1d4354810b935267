import getpass
import json
import threading
import time

import pytest

from tests.cli.project import APP

CANCEL = {"order_id": "A", "status": "cancelled"}
CRITICAL = '[[rules]]\ndecision = "ask"\ntool = "erase"\n'


def answerers(gate, event):
    return [(record.approver, record.detail["authenticated"]) for record in gate.audit.search(event=event)]


@pytest.mark.usefixtures("any_store")
def test_a_waiting_call_runs_once_when_another_process_approves(project):
    gate = project.start()
    session, results = gate.session(user="mei"), []
    id = session.call("update", CANCEL).approval_id
    waiter = threading.Thread(target=lambda: results.append(session.resume(id, wait=120)))
    waiter.start()
    [listed] = project.process("approvals", "list", "--json").objects
    assert (listed["id"], listed["arguments"], project.ran) == (id, CANCEL, [])
    assert project.process("approvals", "approve", id).out.startswith(f"approved  {id}  update")
    waiter.join()
    assert results[0].ok
    assert session.resume(id).replayed
    assert project.ran == ["update A cancelled"]
    assert answerers(gate, "approved") == [(getpass.getuser(), False)]
    assert "no longer waiting" in project.error("approvals", "approve", id)


def test_the_list_and_the_card_show_the_request(project):
    session = project.start().session(user="mei", id="chat")
    assert project.cli("approvals", "list").out == "Nothing is waiting.\n"
    id = session.call("update", CANCEL).approval_id
    row = project.cli("approvals", "list").out.splitlines()[1]
    assert row.split()[:6] == [id, "update", "default", "mei", "15", "min"]
    assert '    status: "cancelled"' in project.cli("approvals", "show", id.upper()).out.splitlines()
    assert project.json("approvals", "list", "--session", "other") == []


def test_a_denial_reaches_the_model_with_its_reason(project):
    gate = project.start()
    session = gate.session()
    ids = [session.call("update", CANCEL | {"order_id": order}).approval_id for order in "AB"]
    project.cli("approvals", "deny", *ids, "--by", "lin", "--reason", "ask the buyer")
    assert all("ask the buyer" in session.resume(id).content for id in ids)
    assert answerers(gate, "denied") == [("lin", False)] * 2
    assert project.ran == []


@pytest.mark.parametrize("verb", ["approve", "deny"])
def test_a_batch_is_answered_whole_or_not_at_all(project, verb):
    gate = project.start()
    first, second = (gate.session().call("update", CANCEL).approval_id for _ in range(2))
    gate.approvals.deny(second, by="lin")
    assert second in project.error("approvals", verb, first, second)
    assert gate.approvals.get(first).state == "waiting"


def test_an_edit_is_what_runs(project):
    session = project.start().session()
    id = session.call("update", CANCEL).approval_id
    for edit, cause in (("", "is empty"), ("{", "not valid JSON"), ('{"status": 1}', "status")):
        assert cause in project.error("approvals", "approve", id, "--arguments", edit, *APP)
    project.error("approvals", "approve", id, "other", "--arguments", "{}", code=2)
    [edited] = project.json("approvals", "approve", id, "--arguments", '{"status": "paid"}')
    assert edited["id"] != id
    assert session.resume(id).ok
    assert project.ran == ["update A paid"]


def test_a_critical_call_needs_its_name(project):
    session = project.start(CRITICAL).session()
    id = session.call("erase", {"order_id": "A"}).approval_id
    assert "--confirm erase" in project.error("approvals", "approve", id)
    assert "critical" in project.error("approvals", "approve", id, "--confirm", "yes")
    project.cli("approvals", "approve", id, "--confirm", "erase")
    assert session.resume(id).ok


def test_a_terminal_shows_the_card_and_asks_for_the_name(project):
    session = project.start(CRITICAL).session()
    id = session.call("erase", {"order_id": "A"}).approval_id
    for typed in ("y\n", "\x04"):
        project.process("approvals", "approve", id, typed=typed, code=1)
    assert session.resume(id).status == "pending"
    assert 'order_id: "A"' in project.process("approvals", "approve", id, typed="erase\n").err
    session.resume(id)
    assert project.ran == ["erase A"]


def test_a_quorum_takes_tokens_and_never_a_typed_name(project, monkeypatch):
    made = {name: project.cli("approvals", "token").out.splitlines() for name in ("lin", "ana")}
    tokens = {name: lines[1].partition("=")[2] for name, lines in made.items()}
    users = "".join(f"[users.{name}]\n{lines[3]}\n" for name, lines in made.items())
    gate = project.start(users + '[[rules]]\ndecision = "ask"\ntool = "update"\napprovers = 2')
    session = gate.session()
    id = session.call("update", CANCEL).approval_id
    assert "only a name" in project.error("approvals", "approve", id, "--by", "lin")
    monkeypatch.setenv("TOOLSLUICE_TOKEN", "wrong")
    assert "not the token of any user" in project.error("approvals", "approve", id)
    monkeypatch.setenv("TOOLSLUICE_TOKEN", tokens["lin"] + "\r\n")
    assert "of lin, not of ana" in project.error("approvals", "approve", id, "--by", "ana")
    assert "Approved by lin. It needs 2 approvers." in project.cli("approvals", "approve", id).out
    assert session.resume(id).status == "pending"
    project.process("approvals", "approve", id, TOOLSLUICE_TOKEN=tokens["ana"])
    assert session.resume(id).ok
    assert answerers(gate, "approved") == [("ana", True)]


def test_a_tenants_token_shows_only_that_tenant(project, monkeypatch):
    [made] = project.json("approvals", "token")
    users = f'[users.a]\ntenant = "one"\ntoken_sha256 = "{made["token_sha256"]}"\n[users.b]\ntenant = "two"'
    gate = project.start(users)
    own, other = (gate.session(user=user).call("update", CANCEL).approval_id for user in "ab")
    monkeypatch.setenv("TOOLSLUICE_TOKEN", made["token"])
    assert [one["id"] for one in project.json("approvals", "list")] == [own]
    for verb in ("show", "approve", "deny"):
        assert "There is no request" in project.error("approvals", verb, other)


@pytest.mark.usefixtures("any_store")
def test_a_grant_is_given_listed_used_and_revoked(project):
    session = project.start().session()
    id = session.call("update", CANCEL).approval_id
    assert "not a length of time" in project.error("approvals", "approve", id, "--for", "soon")
    assert "not 0" in project.error("approvals", "approve", id, "--times", "0")
    said = project.cli("approvals", "approve", id, "--any-arguments", "--times", "5", "--for", "1h").err
    assert session.call("update", CANCEL | {"order_id": "B"}).ok
    [grant] = project.json("grants", "list")
    assert (grant["uses_left"], grant["any_arguments"], grant["session"]) == (4, True, session.id)
    assert grant["id"] in said
    assert "60 min" in project.cli("grants", "list").out
    assert "no live grant" in project.error("grants", "revoke", grant["id"], "other")
    project.cli("grants", "revoke", grant["id"])
    assert session.call("update", CANCEL | {"order_id": "C"}).status == "pending"
    assert project.ran == ["update B cancelled"]


def test_a_plain_approval_grants_nothing(project):
    session = project.start().session()
    project.cli("approvals", "approve", session.call("update", CANCEL).approval_id)
    assert project.json("grants", "list") == []


def test_an_expired_request_cannot_be_approved(project):
    gate = project.start('[[rules]]\ndecision = "ask"\ntool = "update"\nexpires = 0.01')
    id = gate.session().call("update", CANCEL).approval_id
    time.sleep(0.02)
    assert "it is expired" in project.error("approvals", "approve", id)
    assert len(list(gate.audit.search(event="expired"))) == 1


@pytest.mark.parametrize(("flag", "state"), [("--ran", "succeeded"), ("--not-run", "failed")])
def test_an_unknown_outcome_is_listed_and_settled(project, flag, state):
    gate = project.start('[[rules]]\ndecision = "allow"')
    id = gate.session().call("update", CANCEL | {"status": "lost"}).trace_id
    assert "1 call may or may not have run" in project.cli("approvals", "list").err
    assert id in project.cli("approvals", "list", "--unknown").out
    for flags in ((), ("--ran", "--not-run")):
        project.error("approvals", "settle", id, *flags, code=2)
    project.cli("approvals", "settle", id, flag, "--note", "saw the row")
    assert gate.approvals.get(id).state == state
    assert project.json("approvals", "list", "--unknown") == []
    assert "saw the row" in json.dumps(project.json("audit", "show", "--event", "settled"))
