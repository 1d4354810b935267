import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.project import APP, COMMAND

CODING = """
preset = "coding"
store = "sqlite:///data/gate.db"
[[rules]]
name = "no secrets"
decision = "deny"
read = ["src/private/**"]
[[rules]]
name = "builds"
decision = "allow"
run = "make *"
[[rules]]
name = "on trial"
decision = "deny"
run = "make clean"
enforce = false
[[rules]]
decision = "deny"
tool = "mcp__db__*"
"""
READ = {"tool": "Read", "arguments": {"file_path": "a.txt"}}


def bash(command):
    return "check", "Bash", json.dumps({"command": command})


def test_each_effect_is_shown_with_its_rule(project):
    project.policy(CODING)
    assert project.cli(*bash("make all > out.txt < src/private/a")).out.splitlines() == [
        "deny: Bash",
        "├─ write out.txt",
        "│    ask: no rule allows it",
        "├─ read src/private/a",
        '│    deny: rule "no secrets" denies this',
        "└─ run make all",
        '     allow: rule "builds" allows this',
    ]


def test_it_says_what_a_rule_on_trial_would_do(project):
    project.policy(CODING)
    out = project.cli(*bash("make clean")).out
    assert out.startswith("allow")
    assert 'If every rule were enforced: deny: run make clean: rule "on trial"' in out


def test_relative_paths_start_at_the_working_folder(project, monkeypatch):
    project.policy(CODING)
    project.write("src/private/a", "")
    assert project.json(*bash("cat private/a"))[0]["decision"] == "allow"
    monkeypatch.chdir("src")
    assert project.json(*bash("cat private/a"))[0]["rule"] == "no secrets"


def test_it_makes_no_store_and_still_guards_the_real_one(project):
    project.policy(CODING)
    state = Path(os.environ["XDG_STATE_HOME"])
    for path in ("data/gate.db", "data/gate.db-wal", state / "toolsluice/key"):
        [decision] = project.json(*bash(f"cat {path}"))
        assert decision["decision"] == "deny"
        assert "the gate's own files" in decision["reasons"][0]
    assert project.json(*bash("cat data/other.db"))[0]["decision"] == "allow"
    assert not (project.folder / "data").exists()
    assert not list(state.iterdir())


def test_an_applications_tools_are_validated_and_nothing_runs_or_is_recorded(project):
    gate = project.start('[[rules]]\ndecision = "allow"\ntool = "update"')
    [good] = project.json("check", "update", '{"order_id": "A", "status": "paid"}', *APP)
    [bad] = project.json("check", "update", '{"order_id": 1}', *APP)
    assert (good["decision"], bad["code"]) == ("allow", "invalid_arguments")
    assert project.ran == []
    assert list(gate.audit.search()) == gate.store.database.query("SELECT * FROM sessions") == []


def test_another_policy_starts_from_the_tools_as_they_were_declared(project):
    project.policy('[tools.query]\nrisk = "high"')
    project.write("other.toml", "")
    call = ("check", "query", '{"order_id": "A"}', *APP)
    assert project.json(*call)[0]["decision"] == "ask"
    assert project.json(*call, "--policy", "other.toml")[0]["decision"] == "allow"


def test_a_policy_alone_judges_the_tools_that_it_names_and_says_so(project):
    project.policy(
        '[agents.a]\ntools = ["look", "send", "x*"]\n[tools.look]\nbehavior = "read_only"\n'
        '[tools.send]\nkinds = { to = "recipient" }\n[[rules]]\ndecision = "deny"\nrecipient = "evil.example"'
    )
    ran = project.cli("check", "look", "--json")
    assert (ran.objects[0]["decision"], ran.objects[0]["stand_in"]) == ("allow", True)
    assert "judged from the policy alone: look" in ran.err
    assert project.json("check", "send", '{"to": "a@evil.example"}')[0]["code"] == "denied"
    assert project.json("check", "xyz")[0]["code"] == "unknown_tool"


def test_a_hosts_mcp_tool_meets_the_rules_that_cover_it(project):
    project.policy(CODING)
    assert project.json("check", "mcp__db__drop")[0]["code"] == "denied"


@pytest.mark.parametrize(
    ("start", "options"), [('preset = "coding"', ()), ("", (*APP, "--policy", "other.toml"))]
)
def test_an_unknown_tool_in_the_policy_fails_where_all_tools_are_known(project, start, options):
    project.write("other.toml", f'{start}\n[[rules]]\ndecision = "deny"\ntool = "Bsah"')
    assert 'rule 1: unknown tool "Bsah"' in project.error("check", "x", "--policy", "other.toml", *options)


def test_a_real_servers_tools_are_checked_against_their_schemas(project):
    subprocess.run(["git", "init", "-q"], check=True)
    command = json.dumps([sys.executable, "-m", "mcp_server_git"])
    project.policy(f'[servers.git]\ncommand = {command}\n[tools.git_status]\nbehavior = "read_only"')
    calls = [("git_status", {"repo_path": "."}), ("git_status", {}), ("git_reset", {"repo_path": "."})]
    lines = "".join(json.dumps({"tool": tool, "arguments": given}) + "\n" for tool, given in calls)
    codes = [one["code"] for one in project.json("check", input=lines)]
    assert codes == [None, "invalid_arguments", "approval_required"]
    assert "git_commit" in [tool["name"] for tool in project.json("tools", "export", "--format", "mcp")]


def test_agent_and_user_come_from_the_options_or_the_line(project):
    project.policy(
        '[agents.a]\ntools = "*"\n[agents.b]\ntools = "query"\n'
        '[roles.r]\ntools = "*"\n[users.mei]\nroles = "r"'
    )
    call = {"tool": "update", "arguments": {"order_id": "A", "status": "paid"}}
    lines = "\n".join(json.dumps(call | more) for more in ({}, {"agent": "b"}, {"user": "bo"}))
    decisions = project.json("check", "--agent", "a", "--user", "mei", *APP, input=lines)
    assert [one["code"] for one in decisions] == ["approval_required", "not_permitted", "not_permitted"]
    assert "It has: a, b" in project.error("check", "--agent", "c")
    assert "Say which agent" in project.error("check", "query")


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        (b'{"tool": "Read", "argu', "invalid_json", "line 2"),
        (b"[]", "invalid_json", "not an object"),
        (b'{"tool": "\xff"}', "invalid_json", "not UTF-8"),
        (b'{"tool": "Read", "tool": "Bash"}', "invalid_json", "duplicate key"),
        (b'{"tool": "Read", "arguments": {"a": NaN}}', "invalid_json", "line 2"),
        (b'{"tool": "Read", "arguments": "\\ud800"}', "invalid_json", "line 2"),
        (b"[" * 5000, "too_large", "nested"),
        (b'{"tool": "Read", "arguments": "' + b"x" * 200_000 + b'"}', "too_large", "larger than"),
        (b'{"arguments": {}}', "unknown_tool", 'no "tool"'),
        (b'{"tool": ["Read"]}', "unknown_tool", 'no "tool"'),
        (b'{"tool": "Read", "arguments": [1]}', "invalid_arguments", "one JSON object"),
        (b'{"tool": "Read", "user": {}}', "not_permitted", "must be names"),
        (b'{"tool": "Read", "agent": "a\\n"}', "not_permitted", "printable"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_one_denial_and_the_rest_go_on(project, line, code, cause):
    project.policy('preset = "coding"\n[limits]\nargument_bytes = 1000')
    good = json.dumps(READ).encode()
    first, bad, last = project.json("check", input=b"\n".join([good, line, good]))
    assert (first["decision"], bad["decision"], last["decision"]) == ("allow", "deny", "allow")
    assert bad["code"] == code
    assert cause in bad["reasons"][0]
    assert project.cli("check", input=line).out.startswith(f"deny ({code})")


def test_lines_as_people_save_them_are_read_and_ids_are_echoed(project):
    project.policy(CODING)
    lines = [json.dumps(READ | {"id": id, "expect": ["allow"], "": 1}) for id in ("一", 2.5, None)]
    decisions = project.json("check", input=("\ufeff" + "\r\n \r\n".join(lines) + "\r\n\r\n").encode())
    assert [(one["id"], one["decision"]) for one in decisions] == [(id, "allow") for id in ("一", 2.5, None)]


def test_each_decision_comes_before_the_next_line_is_sent(project):
    project.policy(CODING)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "check", "--json"], **pipes, text=True) as child:
        for id in range(2):
            print(json.dumps(READ | {"id": id}), file=child.stdin, flush=True)
            assert json.loads(child.stdout.readline())["id"] == id
    assert child.returncode == 0


@pytest.mark.parametrize(
    ("policy", "call", "advice"),
    [
        (CODING, ("bash", "{}"), 'Did you mean "Bash"?'),
        (CODING, ("Bash", "git status"), '{"command": "git status"}'),
        ("", ("Bash", "{}"), 'preset = "coding"'),
    ],
)
def test_a_slip_on_the_command_line_is_told_what_to_type(project, policy, call, advice):
    project.policy(policy)
    assert advice in project.cli("check", *call).err


def test_a_folder_that_is_read_is_shown_once(project):
    project.policy(CODING)
    Path("src/private").mkdir(parents=True)
    Path("src/private/a").touch()
    out = project.cli("check", "Grep", '{"pattern": "x", "path": "src"}').out
    assert (out.count("read src and all under it"), out.startswith("hard ask")) == (1, True)
