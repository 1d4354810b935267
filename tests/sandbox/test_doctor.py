"""`toolsluice doctor` finds each fault, and names the remedy."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from toolsluice.cli.main import cli
from toolsluice.store.keys import state_folder


@pytest.fixture
def doctor(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("HOME", str(project.outside))
    for name in ("CLAUDE_CONFIG_DIR", "OPENCODE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)

    def run():
        ran = CliRunner().invoke(cli, ["doctor", "--json"], catch_exceptions=False)
        checks = {
            one["id"]: f"{one['status']}: {one['detail']}" for one in map(json.loads, ran.output.splitlines())
        }
        assert ran.exit_code == any(said.startswith("failed") for said in checks.values())
        return checks

    return run


def test_a_sound_set_up_passes_and_is_left_as_it_was(project, doctor):
    project.open('store = "../store.db"\nsandbox = true\n[servers.git]\ncommand = ["git"]')
    assert CliRunner().invoke(cli, ["hook", "install", "claude-code"]).exit_code == 0
    before = project.tree()
    statuses = {name: said.partition(":")[0] for name, said in doctor().items()}
    assert statuses == dict.fromkeys(
        ["policy", "store", "key", "hook claude-code", "server git", "sandbox"], "ok"
    )
    assert project.tree() == before
    assert "ok     sandbox: it works" in CliRunner().invoke(cli, ["doctor"]).output


@pytest.mark.parametrize(
    ("policy", "check", "says"),
    [
        ("[sandbox]\nnetwrok = true", "policy", '[sandbox]: unknown key "netwrok". Did you mean "network"?'),
        ('[sandbox]\nenv = "TOOLSLUICE_KEY"', "policy", "the gate's own"),
        ('[servers.a]\nurl = "http://localhost"\nsandbox = true', "policy", 'only a "command"'),
        ('store = "toolsluice.toml/gate.db"', "store", "cannot be made"),
        ('[servers.a]\ncommand = ["no-such-server"]', "server a", "give its full path"),
        ('[servers.a]\ncommand = ["git"]\nenv = { A = "${NOT_SET}" }', "server a", "NOT_SET is not set"),
    ],
)
def test_a_fault_in_the_policy_is_named(project, doctor, policy, check, says):
    project.policy.write_text(policy)
    said = doctor()[check]
    assert said.startswith("failed")
    assert says in said


def test_a_key_that_others_can_read_or_that_does_not_fit(project, doctor, monkeypatch):
    project.open('store = "../store.db"')
    Path(state_folder(), "key").chmod(0o644)
    assert "chmod 600" in doctor()["key"]
    monkeypatch.setenv("TOOLSLUICE_KEY", "A" * 43)
    assert "made with another key" in doctor()["key"]


def test_a_hook_that_is_switched_off_or_gone(project, doctor):
    project.open("")
    CliRunner().invoke(cli, ["hook", "install", "claude-code"])
    project.put({".claude/settings.json": '{"disableAllHooks": true}'})
    assert "disableAllHooks" in doctor()["hook claude-code"]
    project.put({".claude/settings.local.json": "{}"})
    assert "is gone. Run: toolsluice hook install claude-code" in doctor()["hook claude-code"]


def test_a_missing_sandbox_fails_only_where_it_is_asked_for(project, doctor, monkeypatch):
    monkeypatch.setenv("PATH", str(project.outside))
    monkeypatch.setattr(os, "defpath", "")
    project.policy.write_text("")
    assert doctor()["sandbox"].startswith("note: off, and not usable")
    project.policy.write_text("sandbox = true")
    assert doctor()["sandbox"].startswith("failed: bwrap is not on PATH")
