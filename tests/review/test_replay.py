from toolsluice import GrantTerms, User
from toolsluice.review import replay as why
from toolsluice.review.replay import decided, replay

CODING = 'preset = "coding"\n'
ALLOW = '[[rules]]\ndecision = "allow"\n'
ORDER = {"order_id": "A"}


def replayed(history, policy, **options):
    rehearsal, store = history.rehearsal(policy, **options), history.gates[-1].store
    found = (replay(rehearsal, store, record) for record in decided(store.audit.search()))
    return [(one.was, one.now if one.changed else None, one.doubt) for one in found]


def test_the_same_policy_changes_nothing_and_each_call_counts_once(history):
    policy = '[agents.top]\ntools = "*"\ndelegate = "query"\n[agents.sub]\ntools = "*"\n'
    gate = history.gate(policy)
    session = gate.session("top")
    session.call("query", ORDER)
    session.call("query", "{")
    id = session.call("update", ORDER).approval_id
    gate.approvals.approve(id, by="lin", grant=GrantTerms(any_arguments=True))
    assert session.resume(id).ok
    assert session.call("update", {"order_id": "B"}).ok
    session.delegate("sub").call("update", ORDER)
    gate.session("top", mode="plan").call("update", ORDER)
    assert replayed(history, policy) == [
        (was, None, None) for was in ("allow", "ask", "allow", "deny", "deny")
    ]


def test_a_tool_that_was_out_of_reach_is_replayed_from_what_the_model_sent(history):
    history.gate('[agents.a]\ntools = "query"').session().call("update", '{"order_id": "A"}')
    assert replayed(history, ALLOW + "when = 'args.order_id == \"A\"'") == [("deny", "allow", None)]


def test_an_agent_that_is_gone_is_a_denial(history):
    history.gate().session("old").call("query", ORDER)
    assert replayed(history, '[agents.new]\ntools = "*"') == [("allow", "deny", None)]


def test_a_hosts_calls_are_judged_where_and_as_they_were_written(history):
    policy = CODING + '[[rules]]\ndecision = "deny"\nread = "link"\n'
    (history.folder / "src").mkdir()
    (history.folder / "src/link").symlink_to("plain")
    history.gate(policy)
    history.host("Read", {"file_path": "link"}, cwd=history.folder / "src")
    history.host("Bash", {"command": "cat a"}, cwd=history.folder / "src")
    history.host("Bash", {"command": "make"})
    history.host("Bash", {"command": "make"}, cwd=history.folder.parent)
    policy += '[[rules]]\ndecision = "deny"\nread = "src/a"\n[[rules]]\ndecision = "ask"\nrun = "make"'
    assert replayed(history, policy) == [
        ("deny", None, None),
        ("allow", "deny", None),
        ("ask", "hard ask", None),
        ("ask", None, why.ELSEWHERE),
    ]


def test_masked_and_cut_arguments_are_never_called_certain(history):
    session = history.gate().session()
    session.call("query", {"order_id": "4111 1111 1111 1111"})
    session.call("query", {"order_id": "4111" * 9000})
    policy = '[[rules]]\ndecision = "deny"\nwhen = \'args.order_id.startsWith("4111")\''
    assert replayed(history, policy) == [("allow", None, why.MASKED), ("allow", None, why.CUT)]


def test_roles_that_only_the_application_knew_are_a_doubt(history):
    policy = '[roles.clerk]\ntools = "*"\n[users.mei]\nroles = "clerk"'
    gate = history.gate(policy)
    for user in ("mei", User("bo", ["clerk"])):
        gate.session(user=user).call("query", ORDER)
    assert replayed(history, policy) == [("allow", None, None), ("allow", "deny", why.ROLES)]


def test_what_the_session_had_done_before_is_a_doubt(history):
    policy = CODING + ALLOW
    session = history.gate(policy).session()
    for _ in range(2):
        session.call("mail", {"to": "a@example.org", "text": "hi"})
    history.host("Write", {"file_path": "job.sh"})
    (history.folder / "job.sh").write_text("true")
    history.host("Bash", {"command": "bash job.sh"})
    assert replayed(history, policy) == [("allow", None, None), ("hard ask", "allow", why.HISTORY)] * 2


def test_without_its_code_only_a_rules_denial_of_a_tool_is_certain(history):
    history.gate().session().call("query", ORDER)
    assert replayed(history, "", loaded=False) == [("allow", "ask", why.STAND_IN)]
    assert replayed(history, '[[rules]]\ndecision = "deny"', loaded=False) == [("allow", "deny", None)]
