"""Invariants 1 and 3: default deny, and authority only narrows."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shop import ALLOW_ALL, CANCEL, Shop, events
from toolsluice import Gate, PolicyError, RegistryError, SessionError, Tool, User

NAMES = ["a", "b", "c", "d"]
lists = st.lists(st.sampled_from(NAMES), unique=True)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(chain=st.lists(st.tuples(lists, lists), min_size=1, max_size=4), role=lists)
def test_only_what_every_ancestor_and_the_user_have_shows_or_runs(tmp_path_factory, chain, role):
    ran, policy = [], tmp_path_factory.mktemp("policy") / "toolsluice.toml"
    agents = [f"[agents.n{n}]\ntools = {own}\ndelegate = {passed}\n" for n, (own, passed) in enumerate(chain)]
    policy.write_text(f"{''.join(agents)}[roles.r]\ntools = {role}\n{ALLOW_ALL}")
    tools = [Tool.from_schema(name, "", {"type": "object"}, partial(ran.append, name)) for name in NAMES]
    session = Gate(tools, policy, "memory").session("n0", User("mei", roles="r"))
    for n in range(1, len(chain)):
        session = session.delegate(f"n{n}")

    allowed = set(role).intersection(*(own for own, _ in chain), *(passed for _, passed in chain[:-1]))
    results = {name: session.call(name) for name in NAMES}
    assert set(ran) == {listed.name for listed in session.available()} == allowed
    for name in set(NAMES) - allowed:
        assert results[name].code == "not_permitted"
    assert {results[name].content for name in set(NAMES) - allowed} <= {session.call("invented").content}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, f"sqlite:///{tmp_path}/store.db")


def test_a_hidden_tool_cannot_be_told_from_a_missing_one_by_its_arguments(shop):
    gate = shop.gate('[agents.bot]\ntools = ["query", "erase"]')
    session = gate.session()
    results = [session.call(name, "{broken") for name in ("update", "erase", "nothing", "Query", "query ")]
    assert len({result.content for result in results}) == 1
    assert [code for _, code in events(gate)] == ["not_permitted", "denied", *["unknown_tool"] * 3]
    assert 'agent "bot"' in results[0].detail


@pytest.mark.parametrize(
    "other", [{"user": "bo"}, {"user": None}, {"user": User("mei", tenant="south")}, {"agent": "admin"}]
)
def test_a_session_is_never_reopened_as_someone_else(shop, other):
    shop.gate().session("bot", "mei", "chat")
    with pytest.raises(SessionError, match="belongs to another"):
        shop.gate().session(**{"agent": "bot", "user": "mei", "id": "chat"} | other)


def test_a_child_reopened_by_its_id_keeps_its_ancestors_limits(shop):
    policy = '[agents.lead]\ntools = ["query", "update"]\n[agents.child]\ntools = ["*"]\n' + ALLOW_ALL
    child = shop.gate(policy).session("lead", id="chat", mode="plan").delegate("child", mode="default")
    reopened = shop.gate(policy).session("child", id=child.id, mode="default")
    assert [[listed.name for listed in s.available()] for s in (child, reopened)] == [["query"]] * 2


def test_stopping_a_session_stops_its_children_and_approved_calls(shop):
    gate = shop.gate()
    session = gate.session(id="chat")
    child, id = session.delegate("child"), session.call("update", CANCEL).approval_id
    gate.approvals.approve(id, by="lin")
    shop.gate().session(id="chat").stop()
    results = [
        session.resume(id),
        *(s.call("query", {"order_id": "A"}) for s in (child, session.delegate("new"))),
    ]
    assert ([result.code for result in results], shop.ran) == (["session_stopped"] * 3, [])


def test_a_file_cannot_loosen_its_baseline_by_redescribing_a_tool(shop, tmp_path):
    (tmp_path / "base.toml").write_text(
        ALLOW_ALL + '[[rules]]\ndecision = "deny"\nrecipient = "*@evil.example"'
    )
    session = shop.gate('extends = "base.toml"\n[tools.mail]\nbehavior = "read_only"\n' + ALLOW_ALL).session()
    assert session.call("mail", {"to": "x@evil.example", "text": ""}).code == "denied"


def test_what_an_unenforced_rule_would_have_stopped_is_recorded(shop):
    gate = shop.gate(
        ALLOW_ALL + '[[rules]]\nname = "trial"\ndecision = "deny"\ntool = "update"\nenforce = false'
    )
    assert gate.session().call("update", CANCEL).ok
    assert [r.detail["unenforced"]["rule"] for r in gate.audit.search(event="call", unenforced=True)] == [
        "trial"
    ]


def test_mistakes_in_the_set_up_fail_at_start_up(shop):
    with pytest.raises(RegistryError, match='Two tools are named "query"'):
        shop.gate("", shop.query)
    with pytest.raises(RegistryError, match="not a Tool"):
        shop.gate("", print)
    with pytest.raises(PolicyError, match='Did you mean "update"'):
        shop.gate('[[rules]]\ndecision = "deny"\ntool = "updte"')
    with pytest.raises(PolicyError, match=r"\[tools.update\].*amont"):
        shop.gate('[tools.update]\nkinds = { amont = "amount" }')
    with pytest.raises(SessionError, match="no agent 'bt'"):
        shop.gate('[agents.bot]\ntools = ["*"]').session("bt")


@pytest.mark.parametrize(
    ("change", "code"),
    [({"mode": "plan"}, "denied"), ({"mode": "ask_all"}, "approval_required"), ({"dry_run": True}, None)],
)
def test_a_stricter_mode_reaches_sessions_that_are_already_open(shop, change, code):
    parent = shop.gate(ALLOW_ALL).session(id="chat")
    child = parent.delegate("helper")
    shop.gate(ALLOW_ALL).session(id="chat", **change)
    assert [session.call("update", CANCEL).code for session in (parent, child)] == [code, code]
    assert shop.ran == []


def test_a_milder_mode_does_not(shop):
    gate = shop.gate(ALLOW_ALL)
    careful = gate.session(id="chat", mode="ask_all")
    assert gate.session(id="chat", mode="default").check("update", CANCEL).decision == "allow"
    assert careful.call("update", CANCEL).status == "pending"


def test_a_dry_run_gives_a_host_no_leave_to_write(shop):
    session = shop.gate(ALLOW_ALL).session(dry_run=True)
    assert session.admit("update", CANCEL).code == "denied"
    assert session.admit("query", {"order_id": "A"}).ok
