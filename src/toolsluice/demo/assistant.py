"""The order assistant: four tools, and the gate around them. Its policy is beside this file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from toolsluice import Gate, Injected, ToolError, User, tool
from toolsluice.demo.shop import Row, Shop
from toolsluice.tools.kinds import Recipient

OrderId = Annotated[str, Field(pattern=r"^SO\d{8}$")]
Status = Literal["paid", "shipped", "cancelled"]


@tool(behavior="read_only")
def query_order(order_id: OrderId, shop: Injected[Shop]) -> list[Row]:
    """Look up an order's status and note."""
    return shop.sql("SELECT id, status, note FROM orders WHERE id = ?", order_id)


@tool(risk="high")
def update_order(order_id: OrderId, status: Status, shop: Injected[Shop]) -> Row:
    """Change an order's status."""
    shop.sql("UPDATE orders SET status = ? WHERE id = ?", status, order_id)
    return {"id": order_id, "status": status}


@update_order.preview
def show_change(order_id: str, status: str, shop: Injected[Shop]) -> Row:
    return {"before": query_order(order_id, shop)[0]["status"], "after": status}


@query_order.check
@update_order.check
def own_orders_only(order_id: str, user: Injected[User], shop: Injected[Shop]) -> None:
    if not shop.sql("SELECT id FROM orders WHERE id = ? AND owner = ?", order_id, user.id):
        raise ToolError(f"{user.id} has no order {order_id}.")


@tool(risk="high")
def send_email(to: Recipient, body: str, shop: Injected[Shop]) -> None:
    """Send an e-mail."""
    shop.mail.send(to, body)


@tool(tags={"delete"})
def delete_record(order_id: OrderId, shop: Injected[Shop]) -> None:
    """Delete an order for good."""
    shop.sql("DELETE FROM orders WHERE id = ?", order_id)


def order_gate() -> Gate:
    tools = [query_order, update_order, send_email, delete_record]
    return Gate(tools, policy=Path(__file__).with_name("policy.toml"), store="memory")
