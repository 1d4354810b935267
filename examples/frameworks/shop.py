"""What the examples share: two orders, and a person at the terminal."""

import getpass
from pathlib import Path

HERE = Path(__file__).parent
PROMPT = "Cancel order SO1 if it has not shipped."
ME = getpass.getuser()

orders = {"SO1": "paid", "SO2": "shipped"}


def find_order(order_id: str) -> str:
    """Give an order's status."""
    return orders.get(order_id, "There is no such order.")


def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    orders[order_id] = "cancelled"
    return "Cancelled."


def agrees(card: str) -> bool:
    return input(f"{card}\nApprove? [y/N] ").strip().lower() == "y"
