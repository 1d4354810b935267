import json
import subprocess

import pytest

from tests.cli.project import COMMAND
from toolsluice.store.audit import Event

HOSTILE = "订单\x1b[2J\x9b\u202e\u2028\r\nforged"


@pytest.fixture
def commands(project):
    gate = project.start('[tools.mail]\nkinds = { to = "recipient" }')
    session = gate.session()
    session.add_user_message(HOSTILE)
    session.call(HOSTILE)
    id = session.call("mail", {"to": HOSTILE, "text": HOSTILE}).approval_id
    return [
        ("approvals", "list"),
        ("approvals", "show", id),
        ("audit", "show"),
        ("audit", "show", "--full"),
        ("check", "mail", json.dumps({"to": HOSTILE})),
    ]


def test_foreign_text_stays_text(project, commands):
    for command in commands:
        for out in (project.cli(*command).out, project.cli(*command, "--json").out):
            assert "订单" in out
            assert out.replace("\n", "").isprintable()
            assert "\nforged" not in out
    assert project.json("approvals", "list")[0]["arguments"]["text"] == HOSTILE


@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_a_terminal_without_utf8_gets_escapes_and_data_stays_utf8(project, commands, encoding):
    for command in commands[1:3] + commands[4:]:
        out = project.process(*command, PYTHONIOENCODING=encoding).out
        assert out.isascii()
        assert "\\u8ba2" in out
    exported = project.process("audit", "export", PYTHONIOENCODING=encoding).objects
    assert exported[0]["text"] == HOSTILE


def test_an_argument_that_is_not_utf8_gets_a_decision(project):
    project.policy('preset = "coding"')
    for words in ([b"\xff"], [b"Read", b'{"file_path": "\xff"}']):
        assert project.process("check", *words).out.startswith("deny")
        assert project.process("check", "--json", *words).objects[0]["decision"] == "deny"


@pytest.mark.parametrize("command", ["show", "show --json", "export --format csv"])
def test_a_closed_pipe_ends_the_command_quietly(project, command):
    gate = project.start()
    with gate.store.transaction():
        for _ in range(5000):
            gate.audit.append(Event("message", "chat"), {"text": "x" * 100})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "audit", *command.split()], **pipes) as child:
        assert child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == b""
