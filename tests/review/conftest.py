import os

import pytest

from toolsluice import Gate, tool
from toolsluice.policy.load import load_policy
from toolsluice.review.rehearsal import Rehearsal
from toolsluice.tools.kinds import Amount, Recipient


@tool(behavior="read_only")
def query(order_id: str) -> None:
    """Look up an order."""


@tool
def update(order_id: str, status: str = "paid", count: int = 1) -> None:
    """Change an order."""


@tool
def post(text: str) -> None:
    """Publish a text."""


@tool(risk="medium")
def mail(to: Recipient, text: str) -> None:
    """Send a mail."""


@tool
def pay(amount: Amount) -> None:
    """Pay."""


class History:
    """Calls through real gates on one store, under a policy that may change."""

    tools = (query, update, post, mail, pay)

    def __init__(self, folder):
        self.folder = folder
        self.gates = []

    def policy(self, text):
        (self.folder / "toolsluice.toml").write_text(text, encoding="utf-8")
        return load_policy(self.folder / "toolsluice.toml")

    def gate(self, text="", **options):
        self.gates.append(Gate(self.tools, self.policy(text), **options))
        return self.gates[-1]

    def rehearsal(self, text, *, loaded=True):
        return Rehearsal(self.policy(text), self.tools if loaded else (), complete=loaded)

    def host(self, tool, arguments, *, runs=True, cwd=None):
        """As the hook does it. `runs` is what the host's user says to a question."""
        session, id = self.gates[-1].session(id="host"), os.urandom(4).hex()
        result = session.admit(tool, arguments, call_id=id, cwd=str(cwd or self.folder))
        if runs and result.status != "refused":
            session.settle(tool, arguments, call_id=id, output="done")


@pytest.fixture
def history(tmp_path):
    (tmp_path / "work").mkdir()
    made = History((tmp_path / "work").resolve())
    yield made
    for gate in made.gates:
        gate.close()
