"""A project and a home folder of our own, and the hook run in them as a host runs it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import count

from toolsluice import Gate

KEY = "ghp_" + "a1B2c3" * 6
POLICY = """\
preset = "coding"

[[rules]]
decision = "allow"
run = ["git add *", "git commit *", "touch *", "sh *"]

[[rules]]
decision = "allow"
write = ["src/**"]

[[rules]]
name = "no secrets"
decision = "deny"
read = [".env"]

[[rules]]
name = "releases"
decision = "ask"
write = ["release/**"]
"""


class Project:
    def __init__(self, top):
        self.folder, self.home = top / "it's a $project", top / "home"
        self.policy = self.folder / "toolsluice.toml"
        self.home.mkdir()
        self.write({"toolsluice.toml": POLICY, ".env": "PLAIN=hunter2\n", "src/app.py": "x = 1\n"})
        self.env = {"HOME": str(self.home), **{name: os.environ[name] for name in ("PATH", "XDG_STATE_HOME")}}
        self._ids = count()

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(content)

    def add_rules(self, text):
        self.policy.write_text(f"{self.policy.read_text()}\n{text}\n")

    def run(self, *words, input="", cwd=None, **env):
        command = [sys.executable, "-m", "toolsluice", *map(str, words)]
        return subprocess.run(
            command, input=input, cwd=cwd or self.folder, env=self.env | env, capture_output=True, text=True
        )

    def event(self, tool, arguments, **fields):
        return {
            "hook_event_name": "PreToolUse",
            "session_id": "chat",
            "cwd": str(self.folder),
            "permission_mode": "default",
            "tool_name": tool,
            "tool_input": arguments,
            "tool_use_id": f"call {next(self._ids)}",
        } | fields

    def send(self, event, *options, **env):
        return self.run("hook", "claude-code", *options, input=json.dumps(event), **env)

    def answer(self, event, *options, **env):
        done = self.send(event, *options, **env)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout) if done.stdout else None

    def decision(self, tool, arguments, *options, **fields):
        return decision_of(self.answer(self.event(tool, arguments, **fields), *options))

    @contextmanager
    def gate(self):
        with Gate(policy=self.policy, partial=True) as gate:
            yield gate

    def records(self, **filters):
        with Gate() as gate:
            return list(gate.audit.search(**filters))


def decision_of(output):
    return output["hookSpecificOutput"]["permissionDecision"] if output else "host"


def reason_of(output):
    return output["hookSpecificOutput"]["permissionDecisionReason"]
