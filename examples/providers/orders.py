"""The tools and the session that the examples in this folder share."""

from typing import Literal

from toolsluice import Gate, TerminalPrompt, ToolError, tool

ORDERS = {"SO20260001": "paid", "SO20260002": "paid"}
REQUEST = "Check SO20260001 and SO20260002, then cancel the first."


@tool(behavior="read_only")
def query_order(order_id: str) -> dict:
    """Look up an order's status."""
    return {"order_id": order_id, "status": ORDERS[order_id]}


@tool
def update_order(order_id: str, status: Literal["paid", "shipped", "cancelled"]) -> dict:
    """Change an order's status."""
    ORDERS[order_id] = status
    return {"order_id": order_id, "status": status}


@query_order.check
@update_order.check
def order_exists(order_id):
    if order_id not in ORDERS:
        raise ToolError("There is no such order.")


gate = Gate([query_order, update_order], store="memory", approver=TerminalPrompt())
session = gate.session(user="mei")
