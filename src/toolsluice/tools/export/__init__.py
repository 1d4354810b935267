"""Tools in the form that each provider's API takes. Whatever is exported, the gate checks the original."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from toolsluice.errors import GateError
from toolsluice.tools.export.names import aliases
from toolsluice.values import Json

if TYPE_CHECKING:
    from toolsluice.tools.tool import Tool

__all__ = ["FORMATS", "Export", "aliases", "export"]

FORMATS = ("openai", "openai-responses", "anthropic", "gemini", "mcp")
_MOST_TOOLS = {"openai": 128, "gemini": 512}


class Export(NamedTuple):
    tools: list[dict[str, Json]]  # the API's `tools` parameter; the caller may change it
    notes: tuple[str, ...]  # for the engineer; each starts with a tool's real name and a colon


def export(tools: Sequence["Tool"], format: str) -> Export:
    """The tools, in their order. Raises GateError for an unknown format, or more than one request takes."""
    if format not in FORMATS:
        raise GateError(f"Unknown tool format {format!r}. Use one of: {', '.join(FORMATS)}.")
    if len(tools) > _MOST_TOOLS.get(format, len(tools)):
        raise GateError(
            f"A request in the {format} format takes at most {_MOST_TOOLS[format]} tools, and there are "
            f"{len(tools)}. Give the agent fewer, or export only those that a search finds."
        )
    from toolsluice.tools.export.providers import declare

    return Export(*declare(tools, format))
