"""What an engineer gets wrong in the first hour either works, or is told what to do."""

import sqlite3
from contextlib import closing
from datetime import date
from typing import Literal

import pytest

from toolsluice import Gate, Injected, User, tool
from toolsluice.builtin import coding_tools
from toolsluice.errors import ApprovalError, RegistryError, SessionError


@tool
def update(order_id: str, status: Literal["paid", "held"], on: date | None = None) -> str:
    """Change an order."""
    return f"{status} {on}"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [({"stauts": "held"}, "stauts: unknown field"), ({"status": "Held"}, "must be one of")],
)
def test_a_wrong_edit_from_a_process_without_the_tool_leaves_the_request_waiting(tmp_path, edit, cause):
    store = tmp_path / "gate"
    with Gate(update, store=store) as gate, Gate(store=store) as inbox:
        session = gate.session()
        id = session.call("update", {"order_id": "A", "status": "paid"}).approval_id
        with pytest.raises(ApprovalError, match=cause):
            inbox.approvals.approve(id, by="lin", arguments=edit)
        inbox.approvals.approve(id, by="lin", arguments={"status": "held", "on": "2030-01-31"})
        assert session.resume(id).value == "held 2030-01-31"
    assert store.is_file()


def test_a_grant_that_is_not_terms_approves_nothing():
    gate = Gate([update], store="memory")
    id = gate.session().call("update", {"order_id": "A", "status": "paid"}).approval_id
    with pytest.raises(ApprovalError, match="GrantTerms"):
        gate.approvals.approve(id, by="lin", grant=True)
    assert gate.approvals.get(id).state == "waiting"


def test_an_attribute_that_is_not_json_is_named_when_the_user_is_made():
    with pytest.raises(TypeError, match="'since' is not"):
        User("mei", attrs={"since": date(2030, 1, 31)})


def test_a_shared_sqlite_connection_is_told_what_it_needs():
    @tool(behavior="read_only")
    def count(db: Injected[sqlite3.Connection]) -> int:
        """Count."""
        return db.execute("select 1").fetchone()[0]

    gate = Gate([count, count.replace(name="inline", timeout=None)], store="memory")
    with closing(sqlite3.connect(":memory:")) as db:
        session = gate.session(inject={"db": db})
        assert "timeout=None" in session.call("count", {}).detail
        assert session.call("inline", {}).value == 1


def test_a_function_in_place_of_its_tools_is_named():
    with pytest.raises(RegistryError, match=r"list of tools.*coding_tools"):
        Gate(coding_tools, store="memory")


def test_content_blocks_in_place_of_the_users_text_are_named():
    with pytest.raises(SessionError, match="text, not a list"):
        Gate(store="memory").session().add_user_message([{"type": "text", "text": "Hello"}])


def test_intent_words_in_one_string_do_not_pass_for_a_phrase():
    with pytest.raises(RegistryError, match="Give a list"):
        update.replace(intent="change, update")
