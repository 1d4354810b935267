"""A slip in a `when` stops the start, and does not quietly switch its rule off."""

from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest

from tests.policy.files import load
from toolsluice import Gate, Tool, tool
from toolsluice.errors import PolicyError


class Status(Enum):
    PAID = "paid"
    CANCELLED = "cancelled"


@tool(risk="low")
def update(status: Status | None = None, amount: Decimal | None = None, note: Literal["none"] | str = ""):
    """Change an order."""


@tool(risk="low")
def mail(to: str):
    """Send a mail."""


def gate(folder, when, names="update", tools=(update, mail), **options):
    policy = load(folder, {"rules": [{"decision": "ask", "tool": names, "when": when}]})
    return Gate(tools, policy, "memory", **options)


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("has(args.amont) && args.amont > 5", '"amont" is no argument of update. Did you mean "amount"?'),
        ("'to' in args && args.to == 'x'", '"to" is no argument of update.'),
        ("args.status == 'canceled'", '"status" is never "canceled". Did you mean "cancelled"?'),
        ('args.status != "PAID"', 'Did you mean "paid"?'),
        ("has(user.role)", 'a user has no "role", only id, roles'),
        ("args.amount > 5 and args.note != None", "Write && for and.\nWrite null for None."),
        ("args.amount = 5", "Write == for =."),
    ],
)
def test_a_slip_is_named_at_load(tmp_path, when, message):
    with pytest.raises(PolicyError, match="rule 1: when") as caught:
        gate(tmp_path, when)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("when", "names"),
    [
        ("has(args.to) || has(args.amount)", ["update", "mail"]),
        ("!has(args.later)", "up*"),
        ("args.note != 'args.nothing' // user.nobody", "update"),
        ("args.note != 'None'", "update"),
        ("args.status != 'unpaid'", "update"),
        ("args.size() > 0 && !has(args.status.deep) || true", "update"),
    ],
)
def test_a_sound_condition_loads_and_holds(tmp_path, when, names):
    assert gate(tmp_path, when, names).session().check("update", {"status": "paid"}).decision == "ask"


def test_a_tool_that_comes_later_is_checked_when_it_does(tmp_path):
    partial = gate(tmp_path, "has(args.amont)", tools=(), partial=True)
    with pytest.raises(PolicyError, match="amont"):
        partial.register(update)
    assert partial.tools == []
    partial.register(Tool.hosted("update"))  # it takes any argument
    assert [one.name for one in partial.tools] == ["update"]


def test_an_optional_argument_is_null_and_the_denial_says_how_to_guard_it(tmp_path):
    unguarded = gate(tmp_path, "has(args.amount) && args.amount > 500").session()
    assert "args.NAME != null" in unguarded.check("update", {}).reasons[0]
    guarded = gate(tmp_path, "has(args.amount) && args.amount != null && args.amount > 500").session()
    assert [guarded.check("update", one).decision for one in ({}, {"amount": "600"})] == ["allow", "ask"]
