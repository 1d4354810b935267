"""`preset = "coding"`: the tools that a coding host runs itself."""

from toolsluice.effects.coding import CODING_TOOLS
from toolsluice.tools.tool import Tool


def coding_tools() -> tuple[Tool, ...]:
    """Only those whose effects can be known. The hook leaves the others to the host."""
    return tuple(
        Tool.hosted(name, tool.description, kinds=dict(tool.kinds), effects_only=True, behavior=tool.behavior)
        for name, tool in CODING_TOOLS.items()
    )
