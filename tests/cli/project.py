"""A folder with a policy and a small application, and the command line run in it."""

import importlib
import json
import os
import pty
import subprocess
import sys
from typing import NamedTuple

from click.testing import CliRunner

from toolsluice.cli.main import cli

COMMAND = [sys.executable, "-m", "toolsluice"]
APP = ("--app", "shop_app:gate")
SOURCE = '''
from pathlib import Path

from toolsluice import Gate, ToolError, tool
from toolsluice.tools.kinds import Recipient

print("starting up")


def did(*words):
    with open("ran.txt", "a", encoding="utf-8") as file:
        print(*words, file=file)


@tool(behavior="read_only")
def query(order_id: str) -> str:
    """Look up an order."""
    return order_id


@tool
def update(order_id: str, status: str) -> None:
    """Change an order's status."""
    did("update", order_id, status)
    if status == "lost":
        raise ConnectionError("no answer")


@update.undo
def put_back(order_id):
    print("putting back")
    if order_id == "stuck":
        raise ToolError("It has shipped.")
    did("undo", order_id)


@tool(risk="medium")
def mail(to: Recipient, text: str) -> None:
    """Send a mail."""
    did("mail", to)


@tool(tags="delete")
def erase(order_id: str) -> None:
    """Delete an order."""
    did("erase", order_id)


gate = Gate([query, update, mail, erase], policy="toolsluice.toml")
'''


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.gates = []
        self.write("shop_app.py", SOURCE)
        self.policy("")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def policy(self, text):
        self.write("toolsluice.toml", text)

    def start(self, policy=None):
        """The application's gate, as its own process would have it."""
        if policy is not None:
            self.policy(policy)
        importlib.invalidate_caches()
        self.gates.append(importlib.import_module("shop_app").gate)
        del sys.modules["shop_app"]
        return self.gates[-1]

    @property
    def ran(self):
        path = self.folder / "ran.txt"
        return path.read_text(encoding="utf-8").splitlines() if path.exists() else []

    def cli(self, *words, input=None, code=0):
        """In this process, which is quicker."""
        importlib.invalidate_caches()
        result = CliRunner().invoke(cli, words, input=input, catch_exceptions=False)
        if gate := getattr(sys.modules.pop("shop_app", None), "gate", None):
            self.gates.append(gate)
        assert result.exit_code == code, result.output
        return Ran(result.exit_code, result.stdout, result.stderr)

    def json(self, *words, **options):
        return self.cli(*words, "--json", **options).objects

    def error(self, *words, code=1):
        ran = self.cli(*words, code=code)
        assert ran.out == ""
        return ran.err

    def process(self, *words, typed=None, code=0, **environment):
        """In a process of its own. With `typed`, its input is a terminal."""
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, (typed or "").encode())
            stdin = subprocess.DEVNULL if typed is None else terminal
            done = subprocess.run(
                [*COMMAND, *words], stdin=stdin, capture_output=True, env=os.environ | environment
            )
        finally:
            os.close(keyboard)
            os.close(terminal)
        ran = Ran(done.returncode, *(data.decode(errors="replace") for data in (done.stdout, done.stderr)))
        assert ran.code == code, ran
        assert "Traceback" not in ran.err
        return ran
