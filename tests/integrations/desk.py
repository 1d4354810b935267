"""An order desk whose whole state is in files, so that a test sees what any process did."""

import os
import signal
import time
from pathlib import Path

from toolsluice import Gate, ToolError

SECRET = "hunter2-correct-horse"

POLICY = """
[agents.front]
tools = ["@look", "@change", "@note", "@consult", "greet", "Agent"]
delegate = ["@look", "@note"]

[agents.helper]
tools = ["@look", "@change", "@note"]

[users.lin]
roles = ["manager"]
[users.omar]
roles = ["manager"]

[tools."@look"]
behavior = "read_only"
[tools."@note"]
risk = "low"
[tools."@consult"]
risk = "low"
"""


class Desk:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._gates = []

    def write_policy(self, more="", *, prefix=""):
        """`@` stands where a framework puts its prefix for the agent's tools."""
        text = (POLICY + more).replace("@", prefix)
        (self.folder / "toolsluice.toml").write_text(text if prefix else text.replace(', "Agent"', ""))

    def gate(self, tools=(), policy=None, **keywords):
        path, store = self.folder / "toolsluice.toml", f"sqlite:///{self.folder / 'gate.db'}"
        if policy is not None:
            path.write_text(policy)
        self._gates.append(Gate(tools, path, store, partial=True, secrets=[SECRET], **keywords))
        return self._gates[-1]

    def close(self):
        for gate in self._gates:
            gate.close()

    @property
    def effects(self):
        path = self.folder / "effects"
        return path.read_text().splitlines() if path.exists() else []

    def set(self, name, value=""):
        (self.folder / name).write_text(value)

    def status(self):
        path = self.folder / "status"
        return path.read_text() if path.exists() else "paid"

    def preview(self, status):
        return {"before": self.status(), "after": status}

    def look(self, order, caller):
        return f"{order} is {self.status()}, says {caller}. The warehouse's password is {SECRET}"

    def act(self, line):
        if (self.folder / "refuse").exists():
            raise ToolError("The desk is closed.")
        with (self.folder / "effects").open("a") as effects:
            print(line, file=effects)
        if (self.folder / "crash").exists():
            (self.folder / "crash").unlink()
            os.killpg(0, signal.SIGKILL)  # the test starts this process in a group of its own
        if (self.folder / "slow").exists():
            time.sleep(0.5)
        if (self.folder / "raise").exists():
            raise ConnectionError(f"lost the line to {SECRET}")
        return "changed"
