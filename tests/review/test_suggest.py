import time

import pytest

from toolsluice.policy.lint import lint
from toolsluice.review.replay import ELSEWHERE, STAND_IN
from toolsluice.review.suggest import suggest
from toolsluice.values import dumps

CODING = 'preset = "coding"\n'
ASK_MAKE = '[[rules]]\ndecision = "ask"\nrun = "make *"\n'


def suggested(history, policy="", *, loaded=True, **options):
    return suggest(history.rehearsal(policy, loaded=loaded), history.gates[-1].store, 3, **options)


def patterns(history, policy=CODING):
    return [list(one.rule.items())[-1] for one in suggested(history, policy).rules]


def adopted(history, policy=""):
    """A session under the policy with the suggestions added."""
    for one in suggested(history, policy).rules:
        policy += "[[rules]]\n" + "".join(f"{key} = {dumps(value)}\n" for key, value in one.rule.items())
    gate = history.gate(policy)
    assert lint(gate.policy) == []
    return gate.session()


def run(history, *commands, **options):
    for command in commands:
        history.host("Bash", {"command": command}, **options)


def ask(gate, tool, arguments):
    return gate.session().call(tool, arguments).approval_id


def approve(gate, tool, *calls):
    for arguments in calls:
        gate.approvals.approve(ask(gate, tool, arguments), by="lin")


def test_a_command_that_keeps_being_approved_gets_a_rule_for_itself_alone(history):
    history.gate(CODING)
    run(history, "npm run build", "ls && npm run build", "npm run build 2>&1", "make", "make; make")
    assert patterns(history) == [("run", "npm run build")]
    session = adopted(history, CODING)
    commands = ("npm run build", "npm run deploy", "npm run build x")
    assert [session.check("Bash", {"command": c}).decision for c in commands] == ["allow", "ask", "ask"]


def test_files_of_one_folder_and_ending_share_a_pattern(history):
    history.gate(CODING)
    for name in "abc":
        run(history, f"pytest tests/{name}.py")
        for path in (f"src/{name}.py", f"{name}.py", f"../{name}.py"):
            history.host("Write", {"file_path": path})
        history.host("WebFetch", {"url": f"https://docs.example.org/{name}"})
    assert sorted(patterns(history)) == [
        ("host", "docs.example.org"),
        ("run", "pytest tests/*.py"),
        ("write", "src/*.py"),
    ]
    assert adopted(history, CODING).check("Write", {"file_path": "src/d.sh"}).decision == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "make",  # an ask rule names it
        "cat .env",
        "ls ..",
        "grep -r x ../other",
        "deploy '*'",
        "deploy '~'",
        "deploy $TARGET",
        "echo > 'a[1].txt'",
        "deploy --password=q8Zr4kLm2Xw9Vb7N",
    ],
)
def test_no_rule_for_a_hard_ask_or_for_what_a_pattern_would_widen(history, command):
    (history.folder.parent / "other").mkdir()
    history.gate(CODING + ASK_MAKE)
    run(history, *[command] * 3, *["tidy"] * 3)
    assert patterns(history, CODING + ASK_MAKE) == patterns(history) == [("run", "tidy")]


def test_what_is_now_a_hard_ask_or_allowed_gets_no_rule(history):
    history.gate(CODING)
    run(history, *["make"] * 3)
    assert patterns(history) == [("run", "make")]
    assert patterns(history, CODING + ASK_MAKE) == []
    assert patterns(history, CODING + ASK_MAKE.replace("ask", "allow")) == []


def test_one_no_at_the_hosts_prompt_withholds_the_rule_however_long_ago(history):
    history.gate(CODING)
    run(history, "pytest tests/slow.py", runs=False)
    began = time.time()
    run(history, *(f"pytest tests/{name}.py" for name in "abc"))
    found = suggested(history, CODING, since=began)
    assert (found.rules, found.withheld) == ([], 1)


def test_what_a_policy_once_denied_is_withheld_but_not_its_neighbours(history):
    history.gate(CODING + '[[rules]]\ndecision = "deny"\nrun = "deploy *"')
    run(history, "make && deploy")
    history.gate(CODING)
    run(history, *["make && deploy"] * 3)
    assert patterns(history) == [("run", "make")]


def test_approvals_in_another_project_do_not_count(history):
    history.gate(CODING)
    run(history, *["make"] * 3, cwd=history.folder.parent)
    assert suggested(history, CODING)[::2] == ([], {ELSEWHERE: 3})


def test_a_tools_rule_keeps_to_the_values_and_the_agent_that_were_approved(history):
    policy = '[agents.clerk]\ntools = "*"\n'
    approve(history.gate(policy), "update", *({"order_id": f"A{n}", "count": n} for n in (2, 5, 3)))
    [one] = suggested(history, policy).rules
    assert (one.rule["agent"], one.approvals, one.free) == ("clerk", 3, ("order_id",))
    session = adopted(history, policy)
    changes = ({"count": 4}, {"count": 6}, {"count": 4, "status": "cancelled"})
    decisions = [session.check("update", {"order_id": "B"} | change).decision for change in changes]
    assert decisions == ["allow", "ask", "ask"]


def test_a_suggested_condition_never_fails_to_evaluate(history):
    policy = "[tools.mcp__a__b]\n"
    history.gate(CODING + policy)
    for n in range(3):
        history.host("mcp__a__b", {"n": n, "in": "x", "a-b": [1], "text": str(n)})
    session = adopted(history, CODING + policy)
    good = {"n": 1.5, "in": "x", "a-b": [1], "text": ""}
    assert session.check("mcp__a__b", good).decision == "allow"
    for other in ({}, good | {"n": None}, good | {"n": "1"}, good | {"in": 1}, good | {"force": True}):
        assert session.check("mcp__a__b", other).decision == "ask"


def test_a_destination_is_always_pinned(history):
    gate = history.gate()
    approve(gate, "mail", *({"to": f"{name}@example.org", "text": str(n)} for n, name in enumerate("aaabcd")))
    unloaded = suggested(history, loaded=False)
    assert (unloaded.rules, unloaded.unread) == ([], {STAND_IN: 6})
    session = adopted(history)
    decisions = [session.check("mail", {"to": f"{n}@example.org", "text": "new"}).decision for n in "abz"]
    assert decisions == ["allow", "ask", "ask"]


def test_no_rule_for_a_payment_or_for_a_risky_tool_with_any_arguments(history):
    gate = history.gate()
    approve(gate, "pay", *[{"amount": 5}] * 3)
    approve(gate, "post", *({"text": text} for text in "abc"))
    assert suggested(history).rules == []


@pytest.mark.parametrize("answer", ["deny", "edit", "expire"])
def test_a_refusal_in_the_inbox_withholds_the_rule_that_would_have_allowed_it(history, answer):
    now = [time.time()]
    gate = history.gate(clock=lambda: now[0])
    approve(gate, "update", *({"order_id": order} for order in "ABC"))
    gate.approvals.deny(ask(gate, "update", {"order_id": "D", "status": "cancelled"}), by="lin")
    id = ask(gate, "update", {"order_id": "D"})
    assert len(suggested(history).rules) == 1
    if answer == "deny":
        gate.approvals.deny(id, by="lin")
    elif answer == "edit":
        gate.approvals.approve(id, by="lin", arguments={"order_id": "E"})
    else:
        now[0] += 3600
        assert gate.approvals.list() == []
    assert suggested(history)[:2] == ([], 1)


def test_a_request_that_a_new_policy_let_through_was_not_approved(history):
    session = history.gate().session(id="chat")
    ids = [session.call("update", {"order_id": order}).approval_id for order in "ABC"]
    session = history.gate('[[rules]]\ndecision = "allow"').session(id="chat")
    assert all(session.resume(id).ok for id in ids)
    assert suggested(history).rules == []
