"""Reads a connected server's list of tools, and again each time that it says the list has changed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ToolsListChanged
from mcp.types import METHOD_NOT_FOUND, PaginatedRequestParams
from mcp.types.methods import validate_server_result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolsluice.values import Json

MAX_TOOLS = 20_000
_RELISTING = 0.2  # seconds between two readings of a list that keeps changing
_LISTEN_AGAIN = 30.0
_EVENTS: dict[type, str] = {
    ToolsListChanged: "tools",
    ResourcesListChanged: "resources",
    PromptsListChanged: "prompts",
}
_NOTICES = {f"notifications/{kind}/list_changed": kind for kind in _EVENTS.values()}


class Follower:
    def __init__(self, on_change: Callable[[str], object]) -> None:
        """`on_change` hears of "resources" and "prompts", which are not kept."""
        self._on_change = on_change
        self._outdated = asyncio.Event()
        self._page: list[Json] = []

    async def outdated(self) -> None:
        """Returns once the list of tools needs reading again."""
        await anyio.sleep(_RELISTING)
        await self._outdated.wait()
        self._outdated.clear()

    async def listen(self, client: Client) -> None:
        """Since 2026-07-28 a server tells of changes only those who ask."""
        has = client.server_capabilities
        wanted: dict[str, Any] = {
            f"{kind}_list_changed": True
            for kind in _EVENTS.values()
            if getattr(getattr(has, kind), "list_changed", False)
        }
        while wanted and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            with suppress(Exception):  # the list is read again below, whatever ended the stream
                async with client.listen(**wanted) as events:
                    async for event in events:
                        self._changed(_EVENTS.get(type(event)))
            await anyio.sleep(_LISTEN_AGAIN)
            self._changed("tools")

    async def notice(self, message: Any) -> None:
        self._changed(_NOTICES.get(getattr(message, "method", "")))

    def _changed(self, kind: str | None) -> None:
        if kind == "tools":
            self._outdated.set()
        elif kind:
            self._on_change(kind)

    async def tools(self, client: Client) -> list[Json]:
        listing: list[Json] = []
        cursors: set[str] = set()
        page = None
        while True:
            try:
                cursor = (await client.session.list_tools(params=page)).next_cursor
            except MCPError as error:
                if error.code == METHOD_NOT_FOUND and not client.server_capabilities.tools:
                    return []
                raise
            listing += self._page
            if len(listing) > MAX_TOOLS or len(cursors) > MAX_TOOLS or cursor in cursors:
                raise ValueError(f"its list of tools does not end, or has more than {MAX_TOOLS}")
            if not cursor:
                return listing
            cursors.add(cursor)
            page = PaginatedRequestParams(cursor=cursor)

    async def tolerate(self, message: Any, send: Any) -> dict[str, Json]:
        """The SDK refuses a whole page for one bad tool. It is shown only the good ones."""
        result: dict[str, Json] = await send(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            self._page = result["tools"]
            result["tools"] = [tool for tool in self._page if _fits(message.context, result, tool)]
        return result


def _fits(session: Any, page: dict[str, Json], tool: Json) -> bool:
    try:
        validate_server_result("tools/list", session.protocol_version, {**page, "tools": [tool]})
    except ValueError:
        return False
    return True
