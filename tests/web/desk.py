"""A support desk with real tools, a policy and a served inbox."""

import hashlib
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn

from toolsluice import Gate, User, tool
from toolsluice.tools.kinds import Amount, Secret, Shell, WritePath

OPERATOR_TOKEN = "token-of-the-operator"
USERS = {"lin": 'roles = "manager"', "bo": 'roles = "manager"', "ann": 'tenant = "acme"'}
MEI_OF_ACME, GUS_OF_GLOBEX = User("mei", tenant="acme"), User("gus", tenant="globex")

RULES = """
[[rules]]
name = "large refunds need two managers"
decision = "ask"
tool = "refund"
when = "args.amount > 500"
approvers = 2
approver_role = "manager"
expires = "24h"

[[rules]]
name = "closing an account cannot be undone"
decision = "ask"
tool = "close_account"

[[rules]]
decision = "allow"
tool = ["ship", "write_file"]

[[rules]]
decision = "allow"
write = "**"
"""


def token_of(name):
    return f"token-of-{name}"


def policy_text(more=""):
    users = "".join(
        f'[users.{name}]\n{what}\ntoken_sha256 = "{hashlib.sha256(token_of(name).encode()).hexdigest()}"\n'
        for name, what in USERS.items()
    )
    return users + RULES + more


class Desk:
    """`ran` holds every effect that a tool has had."""

    def __init__(self, folder, store, more_policy=""):
        self.ran = []
        self.time_skipped = 0
        self.policy = folder / "toolsluice.toml"
        self.policy.write_text(policy_text(more_policy))
        self.store = store
        self.gate = self.another_gate()

    def another_gate(self):
        return Gate(self._tools(), self.policy, self.store, clock=lambda: time.time() + self.time_skipped)

    def call(self, name, arguments, *, user="mei", session="chat-1"):
        return self.gate.session(agent="support", user=user, id=session).call(name, arguments)

    def ask(self, name, arguments, **who):
        result = self.call(name, arguments, **who)
        assert result.status == "pending", result
        return result.approval_id

    def refund(self, amount=20, order="SO20260001", **who):
        return self.ask("refund", f'{{"order_id": "{order}", "amount": {amount}}}', **who)

    def lose(self, order="SO20260001", **who):
        result = self.call("ship", {"order_id": order}, **who)
        assert result.status == "unknown", result
        return result.trace_id

    def resume(self, id):
        request = self.gate.approvals.get(id)
        user = User(request.user, tenant=request.tenant)
        return self.gate.session(agent=request.agent, user=user, id=request.session).resume(id)

    def state(self, id):
        return self.gate.approvals.get(id).state

    def _tools(self):
        @tool(behavior="read_only")
        def query_order(order_id: str) -> str:
            """Look up an order."""
            return f"{order_id} is paid"

        @tool(risk="high")
        def refund(order_id: str, amount: Amount) -> None:
            """Pay part of an order back to the customer."""
            self.ran.append(("refund", order_id, str(amount)))

        @refund.preview
        def balance(order_id, amount):
            before, after = {"status": "paid", "refunded": 0}, {"status": "refunded", "refunded": amount}
            return {"before": before, "after": after}

        @tool(risk="medium")
        def update_note(text: str, extra: dict[str, Any] | None = None, pin: Secret = "") -> None:
            """Replace the note that the warehouse reads."""
            self.ran.append(("update_note", text, extra))

        @update_note.preview
        def note(text, extra):
            return {**(extra or {}), "before": "Fragile.\nLeave at the front desk.", "after": text}

        @tool(tags={"delete"})
        def close_account(customer: str) -> None:
            """Erase a customer's account."""
            self.ran.append(("close_account", customer))

        @tool
        def ship(order_id: str) -> None:
            """Book a carrier."""
            raise ConnectionResetError(f"the carrier hung up on {order_id}")

        @tool
        def write_file(path: WritePath, content: str) -> None:
            """Write a file."""
            Path(path).write_text(content)

        @tool(effects_only=True)
        def shell(command: Shell) -> None:
            """Run a command."""
            self.ran.append(("shell", command))

        return [query_order, refund, update_note, close_account, ship, write_file, shell]


@contextmanager
def served(app):
    """The address of a real server for an ASGI app."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def eventually(look, seconds=60):
    give_up = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return found
