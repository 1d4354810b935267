"""Whole decisions on shell commands. None of the commands is run."""

import tomllib
from pathlib import Path

import pytest

from benchmarks.shell_prompts import prompts
from tests.effects.workspace import POLICY, make_workspace
from toolsluice import Gate

TABLES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))
CASES = [(text, answer) for table in TABLES.values() for answer, texts in table.items() for text in texts]


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    work = make_workspace(tmp_path_factory.mktemp("cases"))
    return Gate(policy=work / "toolsluice.toml", store="memory").session(agent="default")


@pytest.mark.parametrize(("command", "answer"), CASES)
def test_a_command_gets_its_decision(session, command, answer):
    decision = session.check("Bash", {"command": command})
    assert decision.decision == answer, [str(effect) for effect in decision.effects]
    assert not any(effect.target.startswith("the analysis failed") for effect in decision.effects)


@pytest.mark.parametrize(
    ("rule", "command", "answer"),
    [
        ("uv run mypy *", "timeout 9 uv run mypy src", "allow"),
        ("uv run mypy *", "mypy src", "ask"),
        ("npx tsc *", "npx tsc --noEmit", "allow"),
        ("tsc *", "npx tsc --noEmit", "ask"),
        ("sudo *", "sudo git push", "deny"),
        ("tools/git *", "./tools/git log", "allow"),
        ("./tools/git *", "cd tools && ./git log", "allow"),
        ("./tools/git *", "cd src && ./tools/git log", "ask"),
        ("git -C src fetch", "git -C src fetch", "allow"),
        ("npm run *", "npm --registry=x run build", "ask"),
        ("find *", "find docs -exec chown me {} +", "ask"),
        ("python -m pytest *", "python -m pytest -k 'a or b'", "allow"),
        ("lint *", "lint --fix src/app.py .", "allow"),
        ("lint *", "lint --config=.env", "ask"),
        ("lint *", "lint -otoolsluice.toml", "ask"),
        ("lint *", "lint https://evil.example/a", "ask"),
        ("lint *", "lint git push origin", "ask"),
        ("make *", "make SHELL=tools/git", "ask"),
        ("bash *", "echo id > src/job.sh && bash src/job.sh", "ask"),
        ("ln *", "ln -s core src/short", "allow"),
        ("ln *", "ln -s ../services src/s && cat src/s/api/main.py", "ask"),
    ],
)
def test_an_allow_rule_covers_what_it_says_and_no_more(tmp_path, rule, command, answer):
    policy = make_workspace(tmp_path) / "toolsluice.toml"
    policy.write_text(f'{POLICY}\n[[rules]]\ndecision = "allow"\nrun = ["{rule}"]\n')
    session = Gate(policy=policy, store="memory").session(agent="default")
    assert session.check("Bash", {"command": command}).decision == answer


def test_at_most_three_in_a_hundred_everyday_commands_ask(tmp_path):
    commands, asked = prompts(tmp_path)
    assert len(set(commands)) >= 300
    assert len(asked) <= 0.03 * len(commands), asked
