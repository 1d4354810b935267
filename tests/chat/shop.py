"""An application for `--app`. Its basket is a file in the current folder."""

from pathlib import Path

from toolsluice import tool

BASKET = Path("basket")


@tool(behavior="read_only")
def look() -> str:
    """Look into the basket."""
    return BASKET.read_text() if BASKET.exists() else ""


@tool
def buy(item: str) -> str:
    """Buy an item."""
    BASKET.write_text(f"{look()}{item}\n")
    return f"receipt for {item}"


TOOLS = [look, buy]
