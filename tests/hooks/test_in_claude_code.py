"""The installed hook, in the Claude Code that comes with the Agent SDK."""

import json
import subprocess

import pytest

from tests.hooks.hosts import claude_code
from tests.hooks.project import KEY
from toolsluice.policy.importers import import_rules

RULES = {
    "allow": [
        "Edit(/src/**)",
        "Edit(/tests/**)",
        "Bash(python3 -m unittest:*)",
        "Bash(git add:*)",
        "Bash(git commit:*)",
    ],
    "ask": ["Bash(git push:*)"],
    "deny": ["Read(./.env)", "Bash(rm -rf:*)"],
}
TEST = (
    "import unittest\nfrom src.app import x\nclass T(unittest.TestCase):\n    def test(self): assert x == 2\n"
)


def install(project, *options):
    assert project.run("hook", "install", "claude-code", *options).returncode == 0


def bash(command):
    return "Bash", {"command": command}


@pytest.mark.parametrize("scope", ["project", "user"])
def test_the_host_obeys(project, scope):
    install(project, "--scope", scope, "--policy", project.policy)
    project.write({"src/keys.py": f"key = '{KEY}'\n", "release/keep": "", "vendor/toolsluice.toml": ""})
    secret = ("Read", {"file_path": str(project.folder / ".env")})
    steps = [
        secret,
        bash("cat .env"),
        bash("touch release/a"),
        bash("touch src/allowed"),
        ("Read", {"file_path": str(project.folder / "src/keys.py")}),
        bash("cat src/keys.py"),
        bash("cd vendor"),
        bash("cat ../.env"),
        (
            "Agent",
            {
                "description": "Look",
                "prompt": "CHILD",
                "subagent_type": "Explore",
                "run_in_background": False,
            },
        ),
    ]
    model, _ = claude_code(project, {"MAIN": steps, "CHILD": [secret]})
    for step in (("MAIN", 0), ("MAIN", 1), ("MAIN", 7), ("CHILD", 0)):
        assert "no secrets" in model.results[step]
    assert not (project.folder / "release/a").exists()
    assert (project.folder / "src/allowed").exists()
    assert all("[masked credential]" in model.results["MAIN", step] for step in (4, 5))
    assert not any(text in json.dumps(model.requests) for text in (KEY, "hunter2"))
    assert [record.detail["text"] for record in project.records(event="message")] == ["MAIN"]
    assert [record.code for record in project.records(agent="Explore")] == ["denied"]


def test_a_hard_ask_holds_where_the_host_would_not_ask(project):
    project.write({"release/keep": "", ".claude/settings.json": '{"permissions": {"allow": ["Bash"]}}'})
    install(project)
    steps = [bash("touch release/a"), bash("touch b")]
    assert claude_code(project, {"MAIN": steps}, "--permission-mode", "acceptEdits")[1] == [steps[0][1]]


def test_plan_mode_holds_for_a_write_that_the_policy_allows(project):
    install(project)
    write = ("Write", {"file_path": str(project.folder / "src/new.py"), "content": ""})
    model, _ = claude_code(project, {"MAIN": [write]}, "--permission-mode", "plan")
    assert ("MAIN", 0) in model.results
    assert not (project.folder / "src/new.py").exists()


@pytest.mark.parametrize("fault", ["policy", "python"])
def test_a_broken_hook_stops_the_call(project, fault):
    install(project)
    path = project.folder / ".claude/settings.local.json"
    settings = json.loads(path.read_text())
    del settings["hooks"]["UserPromptSubmit"]  # or the model would not even be asked
    if fault == "policy":
        project.policy.write_text("[")
    else:
        settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"] = "exit 127"  # only `onFailure` is left
    path.write_text(json.dumps(settings))
    model, _ = claude_code(project, {"MAIN": [bash("cat src/app.py")]})
    assert "x = 1" not in model.results["MAIN", 0]


@pytest.mark.parametrize("gated", [False, True], ids=["alone", "gated"])
def test_a_whole_task_under_imported_rules_raises_only_those_rules_prompts(project, gated):
    """Both runs must stop the same step, and no other."""
    project.write(
        {".claude/settings.json": json.dumps({"permissions": RULES}), ".gitignore": ".env\n__pycache__\n"}
    )
    project.env |= {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # an edit within the same second would be missed
    project.policy.write_text(import_rules("claude-code", project.folder / ".claude/settings.json").toml)

    def git(*words):
        return subprocess.check_output(["git", *words], cwd=project.folder, env=project.env, text=True)

    git("init", "-q")
    git("add", "src")
    git("commit", "-qm", "Start")
    if gated:
        install(project)
    app = str(project.folder / "src/app.py")
    steps = [
        bash("git status --short && git log --oneline -5"),
        bash("ls -la; find . -name '*.py' -not -path './.git/*' | head -20"),
        bash("grep -rn 'x =' src"),
        ("Read", {"file_path": app}),
        ("Write", {"file_path": str(project.folder / "tests/test_app.py"), "content": TEST}),
        bash("python3 -m unittest tests/test_app.py 2>&1 | tail -n 5"),
        ("Edit", {"file_path": app, "old_string": "x = 1", "new_string": "x = 2"}),
        bash("python3 -m unittest discover -s tests"),
        bash("git diff"),
        bash("git add src tests && git commit -m \"$(cat <<'EOF'\nRaise x\n\nIt's tested.\nEOF\n)\""),
        bash("git push"),
    ]
    trusted = {"projects": {str(project.folder): {"hasTrustDialogAccepted": True}}}
    (project.home / ".claude.json").write_text(json.dumps(trusted))  # or the host ignores its allow rules
    model, stopped = claude_code(project, {"MAIN": steps})
    assert stopped == [{"command": "git push"}]
    assert ("FAILED" in model.results["MAIN", 5], "OK" in model.results["MAIN", 7]) == (True, True)
    assert git("show", "--format=%s", "--name-only").split() == [
        "Raise",
        "x",
        "src/app.py",
        "tests/test_app.py",
    ]
    assert len(project.records(event="call")) == (len(steps) if gated else 0)


def test_a_host_that_starts_in_a_subfolder_of_the_repository_is_held_too(project):
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    install(project)
    model, _ = claude_code(project, {"MAIN": [bash("cat ../.env")]}, cwd=project.folder / "src")
    assert "no secrets" in model.results["MAIN", 0]
