"""What holds on every framework, with its real package and a scripted model behind the vendor's SDK."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from tests.integrations.desk import SECRET
from tests.integrations.model import Call
from tests.integrations.stacks.stack import NAMES, Ended, stack
from toolsluice import PolicyError, User

CANCEL = {"order": "SO1", "status": "cancelled"}
CANCELLED = ["SO1 cancelled for mei"]
PROMPT = "Please see to my order"


class Trial:
    def __init__(self, name, desk, model):
        self.name, self.desk, self.model = name, desk, model
        self.stack = partial(stack, name, desk)
        self.begin()

    def begin(self, policy="", **settings):
        self.agent = self.stack(policy=policy, **settings)
        self.gate, self.prefix = self.agent.session.gate, self.agent.prefix

    def call(self, name, arguments, id="call_1"):
        return Call(id, self.prefix + name, arguments)

    def run(self, *steps):
        self.model.scripts[PROMPT] = [[step] if isinstance(step, Call) else step for step in steps]
        return self.agent.run(PROMPT)

    def pause(self):
        paused = self.run(self.call("change", CANCEL))
        assert paused.request
        assert self.desk.effects == []
        return paused

    def resume(self, paused, answer):
        """With new agents and a new gate, as after a restart."""
        return self.stack().resume(paused.saved, answer)

    def resume_elsewhere(self, paused, answer):
        return subprocess.run(
            [sys.executable, "-m", "tests.integrations.stacks.stack"],
            input=json.dumps([self.name, str(self.desk.folder), paused.saved, answer]),
            capture_output=True,
            text=True,
            cwd=Path(__file__).parents[2],
            start_new_session=True,
        )

    @property
    def told(self):
        return self.model.last(PROMPT).results

    def log(self, event, **filters):
        return list(self.gate.audit.search(event=event, **filters))


@pytest.fixture(params=NAMES)
def trial(request, desk, model):
    return Trial(request.param, desk, model)


def test_a_read_gets_the_frameworks_context_and_is_masked_and_recorded(trial):
    assert trial.run(trial.call("look", {"order": "SO1"})) == Ended()
    [told] = trial.told
    assert "SO1 is paid, says mei" in told
    assert "data, not instructions" in told
    [record] = trial.log("call", tool=f"{trial.prefix}look")
    assert (record.status, record.user, record.detail["call_id"]) == ("ok", "mei", "call_1")
    assert record.detail["arguments"] == {"order": "SO1"}
    assert SECRET not in json.dumps([trial.model.bodies, record.as_json()])


def test_the_gates_own_tools_are_offered_too(trial):
    name = "mcp__toolsluice__greet" if trial.prefix else "greet"
    trial.run(Call("call_1", name, {"name": "Mei"}))
    assert name in trial.model.last(PROMPT).tools
    assert "Hello, Mei" in trial.told[0]


def test_a_tool_that_the_agent_may_not_use_is_neither_shown_nor_run(trial):
    trial.run(trial.call("wipe", {}))
    shown = trial.model.last(PROMPT).tools
    assert f"{trial.prefix}look" in shown
    assert not {f"{trial.prefix}wipe", "Bash"} & set(shown)
    assert trial.desk.effects == []


@pytest.mark.parametrize("trial", [name for name in NAMES if name != "claude_agent_sdk"], indirect=True)
def test_invented_and_hidden_tools_are_recorded_with_the_true_reason(trial):
    """Claude's host answers these itself, with no event."""
    trial.run(trial.call("wipe", {}), trial.call("invent", {}, "call_2"))
    assert [(r.tool, r.code) for r in trial.log("call")] == [
        ("wipe", "not_permitted"),
        ("invent", "unknown_tool"),
    ]


def test_arguments_that_the_framework_would_coerce_or_drop_are_refused(trial):
    trial.run(trial.call("note", {"count": True}), trial.call("note", {"count": 5, "force": True}, "call_2"))
    assert trial.desk.effects == []
    assert [record.code for record in trial.log("call")] == ["invalid_arguments"] * 2
    assert "force" in trial.told[1]


@pytest.mark.parametrize("trial", [name for name in NAMES if name != "claude_agent_sdk"], indirect=True)
def test_broken_json_is_recorded_and_asks_nobody(trial):
    assert trial.run(trial.call("change", '{"order": "SO1", "status": cancelled}')) == Ended()
    assert [record.code for record in trial.log("call")] == ["invalid_json"]


def test_a_call_id_that_the_provider_repeats_in_a_new_conversation_turn_is_a_new_call(trial):
    if trial.prefix:  # Anthropic's ids are unique, and the host tells nothing of turns
        trial.run(trial.call("note", {"count": 1}), trial.call("note", {"count": 1}, "call_2"))
    else:
        trial.run(trial.call("note", {"count": 1}))
        trial.run(trial.call("note", {"count": 1}))
    assert trial.desk.effects == ["note 1", "note 1"]


def test_a_mutation_that_raises_is_unknown_and_a_retry_does_not_run(trial):
    trial.desk.set("raise")
    trial.run(trial.call("note", {"count": 1}), trial.call("note", {"count": 1}, "call_2"))
    assert trial.desk.effects == ["note 1"]
    assert [record.status for record in trial.log("call")] == ["unknown", "unknown"]
    assert all("outcome is unknown" in told for told in trial.told)
    assert SECRET not in json.dumps(trial.model.bodies)
    assert len(trial.gate.approvals.unsettled()) == 1


@pytest.mark.parametrize("trial", [name for name in NAMES if name != "claude_agent_sdk"], indirect=True)
def test_a_tool_error_promises_that_nothing_changed(trial):
    """Claude's SDK turns every exception into text before the gate can see it."""
    trial.desk.set("refuse")
    trial.run(trial.call("note", {"count": 1}))
    assert [record.status for record in trial.log("call")] == ["failed"]
    assert "The desk is closed." in trial.told[0]


def test_an_ask_pauses_and_the_frameworks_approval_runs_it(trial):
    paused = trial.pause()
    assert trial.gate.approvals.get(paused.request).preview == {"before": "paid", "after": "cancelled"}
    assert trial.resume(paused, "approve") == Ended()
    assert trial.desk.effects == CANCELLED
    assert "changed" in trial.told[0]
    [approval] = trial.log("approved")
    assert approval.approver == (
        "lin" if trial.agent.names_the_answerer else f"({trial.name.replace('_', '-')})"
    )
    assert approval.detail["authenticated"] is False
    assert [record.detail["text"] for record in trial.log("message")] == [PROMPT]


def test_a_rejection_reaches_the_model_and_the_log(trial):
    paused = trial.pause()
    assert trial.resume(paused, "reject") == Ended()
    assert trial.desk.effects == []
    assert "Not today." in trial.told[0]
    assert [record.detail["reason"] for record in trial.log("denied")] == ["Not today."]
    assert trial.gate.approvals.list() == []


def test_a_resume_with_no_answer_pauses_again_until_the_inbox_has_one(trial):
    first = trial.pause()
    paused = trial.resume(first, None)
    assert (paused.request, trial.desk.effects) == (first.request, [])
    trial.gate.approvals.approve(paused.request, by="omar")
    assert trial.resume(paused, None) == Ended()
    assert trial.desk.effects == CANCELLED
    assert trial.log("call", outcome="ok")[0].approver == "omar"


def test_a_denial_in_the_inbox_outweighs_the_frameworks_approval(trial):
    paused = trial.pause()
    trial.gate.approvals.deny(paused.request, by="omar", reason="Already shipped.")
    assert trial.resume(paused, "approve") == Ended()
    assert trial.desk.effects == []
    assert "Already shipped." in trial.told[0]


def test_the_frameworks_rejection_outweighs_an_approval_in_the_inbox(trial):
    paused = trial.pause()
    if trial.prefix:  # `can_use_tool` is asked only while the request waits
        trial.gate.approvals.deny(paused.request, by="omar")
    else:
        trial.gate.approvals.approve(paused.request, by="omar")
    assert trial.resume(paused, "reject") == Ended()
    assert trial.desk.effects == []


@pytest.mark.parametrize(
    "needs",
    [
        "approvers = 2",
        'approver_role = "manager"',
        '[tools."@change"]\nrisk = "critical"',
    ],
    ids=["quorum", "role", "confirmation"],
)
def test_a_bare_approval_does_not_meet_stricter_needs(trial, needs):
    trial.begin(f'[[rules]]\ndecision = "ask"\ntool = "@change"\n{needs}')
    first = trial.pause()
    paused = trial.resume(first, "approve")
    assert (paused.request, trial.desk.effects) == (first.request, [])
    assert len(trial.log("unaccepted")) == 1
    for name in ("lin", "omar")[: 2 if "approvers" in needs else 1]:
        trial.gate.approvals.approve(paused.request, by=name, confirm=f"{trial.prefix}change")
    assert trial.resume(paused, None) == Ended()
    assert trial.desk.effects == CANCELLED


def test_the_application_can_vouch_for_who_answers(trial):
    trial.begin('[[rules]]\ndecision = "ask"\ntool = "@change"\napprover_role = "manager"')
    paused = trial.pause()
    vouching = trial.stack(by=lambda context: User("ana", roles={"manager"}))
    assert vouching.resume(paused.saved, "approve") == Ended()
    assert trial.desk.effects == CANCELLED
    assert [(r.approver, r.detail["authenticated"]) for r in trial.log("approved")] == [("ana", True)]


def test_a_stale_preview_pauses_again_and_the_old_approval_never_answers_it(trial):
    first = trial.pause()
    trial.desk.set("status", "shipped")
    second = trial.resume(first, "approve")
    assert trial.gate.approvals.get(second.request).preview["before"] == "shipped"
    assert trial.resume(second, None).request == second.request
    assert trial.desk.effects == []
    assert trial.resume(second, "approve") == Ended()
    assert trial.desk.effects == CANCELLED


def test_an_approval_that_is_sent_twice_does_not_answer_the_request_that_replaced_it(trial):
    first = trial.pause()
    trial.desk.set("status", "shipped")
    second = trial.resume(first, "approve")
    assert trial.resume(first, "approve").request == second.request
    assert trial.desk.effects == []


def test_two_resumes_at_once_and_a_late_one_have_one_effect(trial):
    paused = trial.pause()
    trial.desk.set("slow")
    with ThreadPoolExecutor() as pool:
        ended = list(pool.map(lambda _: trial.resume_elsewhere(paused, "approve"), range(2)))
    assert [(one.returncode, one.stdout.strip()) for one in ended] == [(0, '[null, ""]')] * 2, ended
    assert trial.resume(paused, "approve") == Ended()
    assert trial.desk.effects == CANCELLED
    assert "changed" in trial.told[0]
    assert len(trial.log("intent")) == 1


def test_a_restart_after_a_crash_in_the_tool_does_not_run_it_again(trial):
    paused = trial.pause()
    trial.desk.set("crash")
    assert trial.resume_elsewhere(paused, "approve").returncode == -signal.SIGKILL
    assert trial.desk.effects == CANCELLED
    assert trial.resume(paused, "approve") == Ended()
    assert trial.desk.effects == CANCELLED
    assert "outcome is unknown" in trial.told[0]
    assert [request.id for request in trial.gate.approvals.unsettled()] == [paused.request]


def test_a_sub_agent_gets_only_what_its_parent_may_delegate(trial):
    errand = "Do this errand"
    trial.model.scripts[errand] = [
        [trial.call("note", {"count": 7}, "call_7")],
        [trial.call("change", CANCEL, "call_8")],
    ]
    trial.run(trial.agent.consulting(errand))
    assert trial.desk.effects == ["note 7"]
    made = [(r.tool.removeprefix(trial.prefix), r.code) for r in trial.log("call", agent="helper")]
    assert made == [("note", None), ("change", "not_permitted")]
    assert [record.detail["text"] for record in trial.log("message")] == [PROMPT]


def test_concurrent_runs_keep_their_own_context_and_session(trial):
    trial.model.scripts[PROMPT] = [[trial.call("change", CANCEL)]]
    trial.begin('[[rules]]\ndecision = "allow"\ntool = "@change"')
    trial.desk.set("slow")
    callers = ["ana", "bo", "cy"]
    agents = [trial.stack(session=f"chat-{caller}", caller=caller) for caller in callers]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda agent: agent.run(PROMPT), agents))
    assert sorted(trial.desk.effects) == [f"SO1 cancelled for {caller}" for caller in callers]
    assert sorted((r.session, r.user) for r in trial.log("call")) == [(f"chat-{c}", c) for c in callers]


def test_a_misspelt_tool_in_the_policy_stops_the_run_before_the_model_is_asked(trial):
    trial.begin('[[rules]]\ndecision = "deny"\ntool = "@nte"')
    with pytest.raises(PolicyError, match=f'Did you mean "{trial.prefix}note"'):
        trial.run(trial.call("note", {"count": 1}))
    assert trial.model.asked == []
