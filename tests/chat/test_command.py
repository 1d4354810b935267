"""`toolsluice chat`."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.chat import shop
from tests.demo.terminal import TOOLSLUICE, on_a_terminal
from tests.providers.stand_in import StandIn
from tests.providers.wire import Says
from tests.services import program

APP = ["chat", "--model", "m", "--app", "grocer:gate"]
BUY, DONE = Says([("a", "buy", {"item": "pear"})]), Says(text="Done.")
NOT_DONE = Says(text="Not done.")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop.__file__, tmp_path)
    (tmp_path / "grocer.py").write_text("import shop, toolsluice\ngate = toolsluice.Gate(shop.TOOLS)\n")


def piped(api, arguments, text=""):
    command = [*TOOLSLUICE, *arguments]
    return subprocess.run(command, input=text, env=api.environment(), capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(("typed", "shown"), [("y\n", "receipt for pear"), ("\n", "A person denied")])
def test_on_a_terminal_the_person_approves(typed, shown):
    with StandIn(BUY, DONE, DONE) as api:
        answers = [("\n> ", "Buy a pear.\n"), ("[y/N]", typed), ("\n> ", "\x04")]
        code, screen = on_a_terminal(APP, answers, env=api.environment())
    assert (code, shop.BASKET.exists()) == (0, typed == "y\n")
    assert 'item: "pear"' in screen
    assert "| Done." in screen
    assert ('Not borne out: "Done." buy(item="pear") was denied' in screen) == (typed != "y\n")
    assert shown in api.results[0]


def test_a_yes_typed_before_the_card_is_shown_approves_nothing():
    with StandIn(BUY, NOT_DONE) as api:
        answers = [("\n> ", "Buy a pear.\ny\n"), ("[y/N]", "\n"), ("\n> ", "\x04")]
        code, _ = on_a_terminal(APP, answers, env=api.environment())
    assert (code, shop.BASKET.exists()) == (0, False)


def test_on_a_terminal_a_failed_request_does_not_end_the_conversation():
    with StandIn((400, {"error": {"message": "Not now"}}), DONE) as api:
        answers = [("\n> ", "Hello.\n"), ("\n> ", "Again.\n"), ("\n> ", "\x04")]
        code, screen = on_a_terminal(APP, answers, env=api.environment())
    assert (code, "HTTP 400: Not now" in screen, "| Done." in screen) == (0, True, True)


def test_a_piped_yes_is_a_message_and_approves_nothing():
    with StandIn(BUY, NOT_DONE, NOT_DONE) as api:
        done = piped(api, APP, "\ufeff买一个梨\r\n\r\ny\r\n")
        inbox = piped(api, ["approvals", "list", "--json"]).stdout
    said = [message["content"] for message in api.requests[-1]["messages"] if message["role"] == "user"]
    assert (done.returncode, said, shop.BASKET.exists()) == (0, ["买一个梨", "y"], False)
    assert re.findall(r"Request (\w+) is still waiting", done.stderr) == [json.loads(inbox)["id"]]


def test_the_models_text_cannot_steer_the_terminal_or_pose_as_the_gate():
    with StandIn(Says([("a", "\x1b[2J", {})], "Hi\x1b[2J\u202e\nok: buy"), NOT_DONE) as api:
        done = piped(api, APP, "Hello.\n")
    assert done.stdout == "| Hi\\x1b[2J\\u202e\n| ok: buy\n| Not done.\n"
    assert "refused: \\x1b[2J (unknown_tool" in done.stderr


def test_a_loop_that_gave_up_is_a_failure():
    with StandIn(Says([("a", "look", {})])) as api:
        done = piped(api, [*APP, "--max-steps", "1"], "Look.\n")
    assert (done.returncode, "--max-steps" in done.stderr) == (1, True)


def test_the_policys_servers_give_their_tools(tmp_path):
    subprocess.run([program("git"), "init", "--quiet", "repository"], check=True)
    (tmp_path / "repository" / "new.txt").touch()
    (tmp_path / "toolsluice.toml").write_text(f"""
        servers.git.command = [{json.dumps(sys.executable)}, "-m", "mcp_server_git"]
        servers.git.trust_hints = true
        agents.reader.tools = ["git_status"]
    """)
    where = {"repo_path": str(tmp_path / "repository")}
    with StandIn(Says([("a", "git_status", where), ("b", "git_reset", where)]), DONE) as api:
        done = piped(api, ["chat", "--model", "m"], "What is new?\n")
    assert done.returncode == 0, done.stderr
    assert [tool["function"]["name"] for tool in api.requests[0]["tools"]] == ["git_status"]
    assert ("new.txt" in api.results[0], "no such tool" in api.results[1]) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["chat", "--model", "m"], "has no tools"),
        ([*APP, "--key-variable", "UNSET_KEY"], "UNSET_KEY is not set"),
    ],
)
def test_a_mistake_gets_a_message_and_no_request(arguments, words):
    with StandIn() as api:
        done = piped(api, arguments, "Hello.\n")
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)
