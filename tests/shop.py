"""A small shop behind a gate, for the tests of the core. `Shop.ran` is what really happened."""

from datetime import UTC, datetime, timedelta

from toolsluice import Gate, ToolError, tool
from toolsluice.tools.kinds import Amount, Recipient

ALLOW_ALL = '[[rules]]\ndecision = "allow"\n'
PEOPLE = """
[users.mei]
roles = ["manager"]
[users.lin]
roles = ["manager"]
[users.ana]
roles = ["manager"]
[users.bo]
roles = ["clerk"]
"""
CANCEL = {"order_id": "A", "status": "cancelled"}


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 2, 23, 0, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **length):
        self.now += timedelta(**length)


class Shop:
    def __init__(self, folder, store):
        self.orders = {"A": "paid", "B": "paid"}
        self.ran = []
        self.clock = Clock()
        self._policy, self._store, self._gates = folder / "toolsluice.toml", store, []

    def gate(self, policy="", *more, tools=None, **options):
        """Each gate is as another process would have it: only the store is shared."""
        self._policy.write_text(policy)
        own = [self.query, self.update, self.refund, self.mail, self.erase]
        gate = Gate(
            [*(own if tools is None else tools), *more],
            self._policy,
            self._store,
            clock=self.clock,
            **options,
        )
        self._gates.append(gate)
        return gate

    def close(self):
        for gate in self._gates:
            gate.close()

    @tool(behavior="read_only")
    def query(self, order_id: str) -> dict:
        """Look up an order."""
        self.ran.append(("query", order_id))
        return {"status": self.orders[order_id]}

    @tool
    def update(self, order_id: str, status: str) -> dict:
        """Change an order's status."""
        self.ran.append(("update", order_id, status))
        self.orders[order_id] = status
        return {"status": status}

    @update.check
    def _exists(self, order_id):
        if order_id not in self.orders:
            raise ToolError("There is no such order.")

    @update.preview
    def _change(self, order_id, status):
        return {"before": self.orders[order_id], "after": status}

    @update.undo
    def _put_back(self, order_id, preview):
        self.ran.append(("undo", order_id, preview["before"]))
        self.orders[order_id] = preview["before"]

    @tool(key="order_id")
    def refund(self, order_id: str, amount: Amount) -> dict:
        """Refund an order."""
        self.ran.append(("refund", order_id, amount))
        return {"refunded": amount}

    @tool(risk="medium")
    def mail(self, to: Recipient, text: str) -> str:
        """Send a mail."""
        self.ran.append(("mail", to, text))
        return "sent"

    @tool(tags="delete")
    def erase(self, order_id: str) -> None:
        """Delete an order."""
        self.ran.append(("erase", order_id))


def events(gate, **filters):
    return [(record.event, record.code or record.status) for record in gate.audit.search(**filters)]
