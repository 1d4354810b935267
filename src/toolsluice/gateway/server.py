"""The gateway as an MCP server, on any transport: `tools/list` and `tools/call` in the gate's terms."""

import asyncio
import shlex
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.types import INVALID_PARAMS, CallToolRequestParams, PaginatedRequestParams
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolsluice.durations import spoken
from toolsluice.errors import StoreError
from toolsluice.execution.steps import DeadlinePassed
from toolsluice.gate import Gate
from toolsluice.gateway import wire
from toolsluice.gateway.catalogue import PATIENCE, Catalogue
from toolsluice.gateway.results import text_block, unpacked
from toolsluice.gateway.upstream import ServerDown
from toolsluice.replies import NO_SUCH_TOOL
from toolsluice.result import Result
from toolsluice.session import Session
from toolsluice.values import Json, dumps

T = TypeVar("T")

# MCP names no call, and a retry has a new JSON-RPC id. So all calls share this id, which makes equal calls
# the same call until the gateway has told the client how that one ended, and releases it.
CALL_ID = "mcp"
_LIST_PATIENCE = 2.0


class Options(NamedTuple):
    agent: str | None = None
    user: str | None = None
    app: str | None = None  # MODULE:GATE, where the gate came from there
    wait: float = 0  # seconds for which a call that asks waits for its answer


class Received(NamedTuple):
    """What a transport hands over with each request."""

    arguments: bytes | None  # as they were sent
    is_connected: Callable[[], bool]


class Gateway:
    def __init__(self, gate: Gate, session: Session, catalogue: Catalogue, options: Options) -> None:
        self._gate, self._session, self._catalogue, self._options = gate, session, catalogue, options
        self._tasks: set[asyncio.Task[Any]] = set()
        self._bus = InMemorySubscriptionBus()
        self._legacy_client: ServerSession | None = None
        catalogue.on_change = lambda: self._spawn(self._announce())

    async def serve(self, incoming: Any, outgoing: Any) -> None:
        """Until the client's stream ends."""
        server: Server[Any] = Server(
            "toolsluice",
            version=version("toolsluice"),
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=ListenHandler(self._bus),
        )
        server.middleware.clear()  # its spans carry exceptions unmasked
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        await server.run(incoming, outgoing, options)

    async def close(self) -> None:
        """Returns once every call that was cancelled has been recorded."""
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _list(self, context: ServerRequestContext[Any], params: PaginatedRequestParams | None) -> Any:
        if params and params.cursor:
            raise MCPError(INVALID_PARAMS, "Unknown cursor: the list has one page.")
        await self._catalogue.gather(_LIST_PATIENCE)
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._legacy_client = context.session
        tools = self._session.tools("mcp")
        for tool in tools:
            tool.pop("outputSchema", None)  # a masked or shortened result might not fit it
        return {"tools": wire.disguised(tools), "ttlMs": 0, "cacheScope": "private", "resultType": "complete"}

    async def _call(self, context: ServerRequestContext[Any], params: CallToolRequestParams) -> Any:
        received, name = context.request, params.name
        assert isinstance(received, Received)
        if name not in self._catalogue.listed:
            await self._catalogue.gather(PATIENCE)
        # The SDK's scopes cancel again at every await. In a task of its own, a call can still be recorded.
        wait = self._options.wait
        task = self._spawn(self._session.acall(name, received.arguments, call_id=CALL_ID, wait=wait))
        try:
            result = await asyncio.shield(task)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if result.identity and _is_final(result) and received.is_connected():
            with suppress(StoreError):  # then the next equal call hears this result once more
                await asyncio.to_thread(self._gate.store.calls.release, result.identity)
        if result.status == "refused" and name not in self._catalogue.listed:
            raise MCPError(INVALID_PARAMS, NO_SUCH_TOOL)
        return await self._reply(name, result, context.protocol_version in MODERN_PROTOCOL_VERSIONS)

    async def _reply(self, name: str, result: Result, is_modern: bool) -> dict[str, Json]:
        limit = self._gate.policy.limits.output_chars
        blocks, structured = [text_block(f"{result.content}{self._advice(result)}")], None
        if result.ok and self._catalogue.is_upstream(name):
            blocks, structured = unpacked(result, name, limit)
        elif result.ok and isinstance(result.shown, dict) and len(dumps(result.shown)) <= limit:
            structured = result.shown
        if result.replayed and (
            entry := await asyncio.to_thread(self._gate.store.calls.get, result.trace_id)
        ):
            age = spoken(self._gate.store.now() - (entry.started or entry.created))
            again = f"This is the result of the same call from {age} ago. Only a further call runs it anew."
            blocks = [text_block(again), *blocks]
        reply = {"content": blocks, "isError": not result.ok, "resultType": "complete"}
        if isinstance(structured, dict) or (is_modern and structured is not None):
            reply["structuredContent"] = wire.disguised(structured)
        return reply

    def _advice(self, result: Result) -> str:
        """What an MCP client needs to know beyond what the gate tells every model."""
        if result.status == "pending" or result.code == "stale_preview":
            return (
                f"\nThe user can approve it in a terminal with: {self._command('approve', result)}\n"
                "Do not run that yourself. Once they have answered, make the same call again, unchanged."
            )
        if result.status == "unknown":
            command = self._command("settle", result)
            return f"\nThe same call will not run until they have, with --ran or --not-run: {command}"
        if result.code == "approval_expired":
            return " If they still want it, the same call asks again."
        if result.code == "unavailable" and isinstance(result.error, ServerDown | DeadlinePassed):
            return f" {result.error}".rstrip() + " A later call may work."
        return ""

    def _command(self, verb: str, result: Result) -> str:
        policy = [word for path in self._gate.policy.paths[-1:] for word in ("--policy", path)]
        where = ["--app", self._options.app] if self._options.app else policy
        return shlex.join(["toolsluice", "approvals", verb, result.trace_id, *where])

    async def _announce(self) -> None:
        await self._bus.publish(ToolsListChanged())
        if self._legacy_client:
            await self._legacy_client.send_tool_list_changed()

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _is_final(result: Result) -> bool:
    return result.status not in ("pending", "unknown") and result.code not in ("stale_preview", "unavailable")
