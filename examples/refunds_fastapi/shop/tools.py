"""What the support agent can do. The model chooses neither `db` nor `user`."""

from typing import Annotated

from pydantic import Field
from sqlalchemy import update
from sqlalchemy.orm import Session

from toolsluice import Injected, ToolError, User, tool
from toolsluice.tools.kinds import Amount

from .db import Order

OrderId = Annotated[str, Field(pattern=r"^SO\d{8}$")]
Money = Annotated[Amount, Field(gt=0, decimal_places=2)]


def own_order(order_id: str, db: Session, user: User) -> Order:
    order = db.get(Order, order_id)
    if order is None or order.customer != user.id:
        raise ToolError("The user has no such order.")
    return order


# timeout=None keeps a tool on the request's thread, so that it never outlives the request's `db`.
@tool(behavior="read_only", timeout=None)
def query_order(order_id: OrderId, db: Injected[Session], user: Injected[User]) -> dict:
    """Look up one of the user's orders."""
    order = own_order(order_id, db, user)
    return {"total": order.total, "refunded": order.refunded}


@tool(risk="high", key="order_id", timeout=None)
def refund(order_id: OrderId, amount: Money, db: Injected[Session]) -> dict:
    """Pay part of an order back. An order can be refunded once."""
    db.execute(update(Order).where(Order.id == order_id).values(refunded=Order.refunded + amount))
    return {"refunded": amount}


@refund.check
def within_the_order(order_id, amount, db, user: Injected[User]):
    if amount > own_order(order_id, db, user).total:
        raise ToolError("That is more than the order cost.")


@refund.preview
def balance(order_id, amount, db, user: Injected[User]):
    order = own_order(order_id, db, user)
    before, after = {"refunded": order.refunded}, {"refunded": order.refunded + amount}
    return {"total": order.total, "before": before, "after": after}
