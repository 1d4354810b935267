import datetime
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shop import CANCEL, Shop, events
from toolsluice import Gate, Injected, ToolError, User, tool
from toolsluice.store.chain import verify

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | st.text(st.characters()),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.just("order_id"), inner, max_size=3)
    ),
    max_leaves=6,
)


@pytest.fixture
def local(tmp_path):
    return Shop(tmp_path, "memory")


def test_nothing_a_model_sends_raises_or_goes_unrecorded(shop):
    gate = shop.gate()
    session, traces = gate.session(), []
    deep = []
    for _ in range(5000):
        deep = [deep]

    @settings(max_examples=150, derandomize=True, deadline=None)
    @given(
        st.sampled_from(["query", "update", "\0", "\ud800"]) | anything, anything, st.text(st.characters())
    )
    def send(name, arguments, call_id):
        traces.append(session.call(name, arguments, call_id=call_id))

    send()
    for arguments in (
        {"order_id": deep},
        "[" * 10**6,
        "x" * 9_000_000,
        '{"order_id": "\\ud800"}',
        {"n": 10**5000},
    ):
        traces += [session.call(name, arguments, call_id="\0\ud800") for name in ("query", "nothing")]
    assert "unavailable" not in {result.code for result in traces}
    assert [record.trace_id for record in gate.audit.search(event="call")] == [
        result.trace_id for result in traces
    ]
    assert verify(gate.store).faults == ()


def test_the_third_identical_refusal_says_to_stop_until_the_user_speaks(local):
    session = local.gate().session()

    def told_to_stop(arguments):
        return "ask the user" in session.call("query", arguments).content

    assert [told_to_stop({"id": n}) for n in (1, 1, 2, 1, 1)] == [False, False, False, True, True]
    session.add_user_message("Try once more")
    assert not told_to_stop({"id": 1})


def test_a_record_holds_the_whole_story(shop):
    gate = shop.gate(
        '[[rules]]\nname = "writes"\ndecision = "ask"\ntool = "update"', approver=lambda request: True
    )
    raw = json.dumps(json.dumps(CANCEL))
    result = gate.session("bot", "mei", "chat").call("update", raw)
    assert events(gate) == [("requested", None), ("approved", None), ("intent", None), ("call", "ok")]
    [requested], [record] = gate.audit.search(event="requested"), gate.audit.search(event="call")
    assert requested.detail["repairs"]
    assert (
        record.as_json().items()
        >= {
            "trace_id": result.trace_id,
            "session": "chat",
            "agent": "bot",
            "user": "mei",
            "approver": "approver",
            "raw": raw,
            "arguments": CANCEL,
            "decision": "ask",
            "rule": "writes",
            "result": {"status": "cancelled"},
        }.items()
    )
    assert record.detail["duration_ms"] > 0
    assert 'name = "writes"' in gate.store.policy_text(record.detail["policy"])


def test_injected_values_come_from_the_session_and_never_from_the_model(tmp_path):
    @tool(behavior="read_only")
    def who(user: Injected[User], tenant: Injected[str], workspace: Injected[str], db: Injected[str]) -> list:
        return [user.id, tenant, workspace, db]

    gate, mei = Shop(tmp_path, "memory").gate("", who), User("mei", tenant="north")
    session = gate.session(user=mei, inject={"db": "orders"})
    assert session.call("who").value == ["mei", "north", str(tmp_path), "orders"]
    assert session.call("who", {"db": "payroll"}).code == "invalid_arguments"
    missing = gate.session(user=mei).call("who")
    assert (missing.code, "inject=" in missing.detail, "db" in missing.content) == (
        "unavailable",
        True,
        False,
    )


def test_dates_follow_the_sessions_time_zone(local):
    @tool(behavior="read_only")
    def day(on: datetime.date) -> str:
        return on.isoformat()

    gate = local.gate('timezone = "UTC"', day)
    assert gate.session().call("day", {"on": "tomorrow"}).value == "2026-03-03"
    assert gate.session(timezone="Asia/Shanghai").call("day", {"on": "明天"}).value == "2026-03-04"
    assert "ask the user" in gate.session().call("day", {"on": "03/04"}).content


def _raises(error):
    raise error


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (lambda items: items.clear(), None),
        (lambda: True, None),
        (lambda: False, "check_failed"),
        (lambda: 0, "check_failed"),
        (lambda: ["not yours"], "unavailable"),
        (lambda: "not yours", "check_failed"),
        (lambda: _raises(ToolError("not yours")), "check_failed"),
        (lambda: _raises(KeyError("/srv/app")), "unavailable"),
    ],
)
def test_a_check_can_refuse_but_cannot_change_the_call(rule, code):
    @tool(behavior="read_only")
    def total(items: list[int]) -> int:
        return sum(items)

    total.check(rule)
    result = Gate([total], store="memory").session().call("total", {"items": [1, 2]})
    assert (result.code, result.value) == (code, None if code else 3)
    assert "/srv" not in result.content


@pytest.mark.parametrize(
    ("value", "words"), [([], "empty"), (None, "empty"), (0, "\n0\n"), ("x" * 60, "truncated")]
)
def test_a_result_says_what_it_is(local, value, words):
    gate = local.gate("[limits]\noutput_chars = 50", tool(lambda: value, name="get", behavior="read_only"))
    assert words in gate.session().call("get").content


def test_check_decides_and_leaves_no_trace(local):
    gate = local.gate()
    session = gate.session()
    decisions = [session.check(name, CANCEL) for name in ("update", "query", "nothing")]
    assert [(one.decision, one.code) for one in decisions] == [
        ("ask", "approval_required"),
        ("deny", "invalid_arguments"),
        ("deny", "unknown_tool"),
    ]
    assert (local.ran, events(gate), gate.approvals.list()) == ([], [], [])
