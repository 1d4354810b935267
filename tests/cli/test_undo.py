import pytest

from tests.cli.project import APP


@pytest.fixture
def session(project):
    return project.start('[[rules]]\ndecision = "allow"').session(id="chat")


def update(session, order):
    return session.call("update", {"order_id": order, "status": "paid"}).trace_id


def test_one_call_is_undone_once_from_another_process(project, session):
    id = update(session, "A")
    [done] = project.process("undo", id, *APP, "--json", "--by", "lin").objects
    assert (done["id"], done["status"]) == (id, "undone")
    assert "already undone" in project.cli("undo", id, *APP).out
    assert project.ran == ["update A paid", "undo A"]
    assert project.json("audit", "show", "--event", "undo")[0]["approver"] == "lin"


def test_a_session_is_undone_newest_first_until_one_fails(project, session):
    for order in ("A", "stuck", "B", "C"):
        update(session, order)
    ran = project.cli("undo", "--session", "chat", *APP, code=1)
    assert [line.split()[0] for line in ran.out.splitlines()] == ["undone", "undone", "failed"]
    assert project.ran[4:] == ["undo C", "undo B"]


def test_an_effect_that_stands_is_not_a_success(project, session):
    id = session.call("mail", {"to": "a@example.org", "text": "hi"}).trace_id
    assert "its effect stands" in project.cli("undo", id, *APP, code=1).out


def test_it_needs_the_application_and_one_target(project, session):
    id = update(session, "A")
    assert "--app" in project.error("undo", id, code=2)
    assert "either" in project.error("undo", id, "--session", "chat", *APP, code=2)
    assert "no session" in project.error("undo", "--session", "other", *APP)
    assert project.ran == ["update A paid"]
