import csv
import io
import os
import time
from contextlib import closing
from pathlib import Path

import pytest

from toolsluice.store.audit import PAGE, Event
from toolsluice.store.store import Store, store_url

POLICY = '[[rules]]\nname = "no B"\ndecision = "deny"\nwhen = \'args.order_id == "B"\'\nenforce = false\n'


@pytest.fixture
def gate(project):
    gate = project.start(POLICY)
    gate.session("bot", "bo", "one").call("query", {"order_id": "B"})
    session = gate.session("clerk", "mei", "two")
    session.call("invented")
    id = session.call("update", {"order_id": "A", "status": "paid"}).approval_id
    gate.approvals.approve(id, by="lin")
    session.resume(id)
    return gate


def change(gate, sql):
    with gate.store.transaction():
        gate.store.database.execute(sql)


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("", [1, 2, 3, 4, 5, 6, 7]),
        ("--agent bot", [1]),
        ("--user mei --tool update --event call", [4, 7]),
        ("--approver lin", [5, 6, 7]),
        ("--outcome REFUSED", [2]),
        ("--outcome unknown_tool", [2]),
        ("--session one", [1]),
        ("--unenforced", [1]),
        ("--since 1h --last 2", [6, 7]),
        ("--until 1h", []),
        ("--since 2001-02-03 --until 2999-01-01t00:00z --last 1", [7]),
        ("--since 2999-01-01", []),
    ],
)
def test_filters(project, gate, options, ids):
    assert [record["id"] for record in project.json("audit", "show", *options.split())] == ids


def test_a_time_that_could_mean_two_days_is_refused(project, gate):
    assert "is not a time" in project.error("audit", "show", "--since", "01/02/2030", code=2)


def test_a_person_reads_who_answered_and_what_a_trial_rule_would_have_stopped(project, gate):
    out = project.cli("audit", "show").out
    assert 'if enforced: deny: rule "no B" denies this' in out
    assert "by lin (a name only)" in out
    assert "unknown_tool: no tool has this name" in out
    trace = project.json("audit", "show", "--last", "1")[0]["trace_id"]
    whole = project.cli("audit", "show", "--trace", trace).out
    assert f"    policy: {gate.policy.digest}" in whole
    assert "query" not in whole


def test_the_log_reads_without_the_key_and_with_a_broken_policy(project, gate, monkeypatch):
    key = Path(os.environ["XDG_STATE_HOME"], "toolsluice/key")
    key.unlink()
    assert "No key for the store" in project.error("audit", "verify")
    project.policy("broken")
    monkeypatch.setenv("TOOLSLUICE_STORE", store_url(None))
    assert len(project.json("audit", "show")) == len(project.json("audit", "export")) == 7
    assert project.cli("policy", "show", gate.policy.digest).out == POLICY
    assert not key.exists()


@pytest.mark.usefixtures("any_store")
def test_verify_names_an_edited_record(project, gate):
    assert "ok: 7 records in 2 sessions" in project.cli("audit", "verify").out
    change(gate, "UPDATE audit SET approver = 'ana' WHERE event = 'approved'")
    assert "session two: record 4 (id 5) was edited" in project.cli("audit", "verify", code=1).out
    assert project.json("audit", "verify", code=1)[0]["ok"] is False
    assert "Nothing was pruned" in project.error("audit", "prune", "--older-than", "0.001s")


def test_a_damaged_record_still_shows(project, gate):
    change(gate, "UPDATE audit SET detail = '{' WHERE id = 1")
    assert "    damaged" in project.cli("audit", "show").out


def test_only_a_checkpoint_shows_that_the_end_was_cut(project, gate):
    signed = project.cli("audit", "checkpoint").out
    project.write("end.json", "\ufeff" + signed.replace("\n", "\r\n"))
    project.cli("audit", "verify", "--checkpoint", "end.json")
    change(gate, "DELETE FROM audit WHERE id = 7")
    assert "Without --checkpoint" in project.cli("audit", "verify").err
    assert "cut short" in project.cli("audit", "verify", "--checkpoint", "end.json", code=1).out
    for text, cause in (("", "not what"), ("null", "not what"), (signed.replace("[6", "[5"), "was changed")):
        project.write("end.json", text)
        assert cause in project.error("audit", "verify", "--checkpoint", "end.json")
    assert "No such file" in project.error("audit", "verify", "--checkpoint", "absent.json")


@pytest.mark.usefixtures("any_store")
def test_export_goes_on_from_its_cursor_across_pages(project, gate):
    cursor = project.cli("audit", "export").err.split()[-1]
    with gate.store.transaction():
        for number in range(PAGE + 1):
            gate.audit.append(Event("message", "three"), {"text": str(number)})
    ran = project.cli("audit", "export", "--after", cursor)
    assert [record["text"] for record in ran.objects] == [str(number) for number in range(PAGE + 1)]
    cursor = ran.err.split()[-1]
    again = project.cli("audit", "export", "--after", cursor)
    assert (again.out, again.err.split()[-1]) == ("", cursor)


def test_no_cell_of_the_csv_is_a_formula(project, gate):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1", "a;=1", 'a;"=1', "a\n=1", "订单"]
    for text in texts:
        gate.session().call("query", {"order_id": text})
        gate.session().call(text)
    out = project.cli("audit", "export", "--format", "CSV", "--after", "7").out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert len(rows) == len(out.splitlines()) - 1 == 2 * len(texts)
    assert (rows[0]["result"], rows[1]["tool"], rows[-2]["result"]) == ("'=1+1", "'=1+1", "订单")
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(out), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]


@pytest.mark.usefixtures("any_store")
def test_prune_follows_the_retention_and_leaves_the_rest_verifiable(project):
    with closing(Store(store_url(None), lambda: time.time() - 40 * 86400)) as earlier:
        earlier.audit.append(Event("message", "chat"), {"text": "old"})
    project.start().session(id="chat").add_user_message("new")
    assert "sets no retention" in project.error("audit", "prune")
    project.error("audit", "prune", "--older-than", "30", code=2)
    project.policy('retention = "30d"')
    assert project.json("audit", "prune", "--older-than", "50d")[0]["records"] == 0
    assert "Erase all" in project.process("audit", "prune", typed="\n", code=1).err
    assert project.json("audit", "prune")[0]["records"] == 1
    assert [record["text"] for record in project.json("audit", "show", "--event", "message")] == ["new"]
    project.cli("audit", "verify")


def test_one_projects_retention_does_not_prune_the_shared_store(project):
    project.policy('retention = "0.001s"')
    project.start().session(id="chat").add_user_message("kept")
    assert "share the default store" in project.error("audit", "prune")
    assert [record["text"] for record in project.json("audit", "show", "--event", "message")] == ["kept"]
