"""The connection to one server: started when it is needed, and again after it is lost."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import METHOD_NOT_FOUND, CallToolResult, PaginatedRequestParams
from mcp.types.methods import validate_server_result

from toolsluice.errors import ToolError
from toolsluice.gateway import wire
from toolsluice.gateway.child import Child
from toolsluice.gateway.log import Log
from toolsluice.gateway.remote import Remote, is_unread_answer, never_sent
from toolsluice.policy.model import Server
from toolsluice.values import Arguments, Json

START_SECONDS = 60.0  # a first `npx` or `uvx` downloads its server
PROBE_SECONDS = 5.0
MAX_TOOLS = 20_000


class ServerDown(Exception):
    """A call was not sent, because its server is not running."""


class _Probe(NamedTuple):
    task: asyncio.Task[None]  # ends at a sign of life, or with the connection
    deadline: float


class Upstream:
    def __init__(self, server: Server, log: Log, *, quiet: bool = False) -> None:
        """With `quiet`, what the server prints is shown only if it does not start."""
        self.server = server
        self.listing: list[Json] | None = None  # its tools as it first listed them, not yet checked
        self.began = 0.0  # when the latest start did
        self._log, self._quiet = log, quiet
        self._last_words = ""
        self._client: Client | None = None
        self._starting: asyncio.Future[bool] | None = None
        self._scope = anyio.CancelScope()
        self._runs: set[asyncio.Task[None]] = set()
        self._page: list[Json] = []
        self._calls = 0  # in flight
        self._probe: _Probe | None = None
        self._closed = False

    def start(self) -> asyncio.Future[bool]:
        """Whether it is running, once that is known. Callers share one attempt, and none can cancel it."""
        if self._starting is None or (self._starting.done() and self._client is None):
            self._starting = asyncio.get_running_loop().create_future()
            self.began = time.monotonic()
            self._scope = anyio.CancelScope()
            run = asyncio.create_task(self._run(self._scope, self._starting))
            self._runs.add(run)
            run.add_done_callback(self._runs.discard)
        return asyncio.shield(self._starting)

    async def require(self) -> None:
        """Raises ServerDown. As a tool's check, this spends no approval on a call that cannot be sent."""
        if (probe := self._probe) and not (probe.task.done() or self._calls):
            await asyncio.wait([probe.task], timeout=max(0, probe.deadline - time.monotonic()))
            if probe is self._probe and not (probe.task.done() or self._calls):
                self._say("no longer answers, so it is started again")
                self._drop(self._client)
        if self._closed or not (self._client or await self.start()):
            raise ServerDown(f'The server "{self.server.name}" is not running.')

    async def call(self, name: str, arguments: Arguments) -> dict[str, Json]:
        """Raises ToolError if the call was refused or never sent. After any other error it may have run."""
        try:
            return await self._call(name, arguments)
        except ToolError as error:
            if not isinstance(error.__cause__, SessionNotFoundError):
                raise
        return await self._call(name, arguments)

    async def close(self) -> None:
        self._closed = True
        self._drop(self._client)
        await asyncio.gather(*self._runs)

    async def _call(self, name: str, arguments: Arguments) -> dict[str, Json]:
        if not (self._client or self._closed):
            await self.start()
        if (client := self._client) is None:
            raise ToolError(f'The server "{self.server.name}" is not running.', retry=True)
        self._calls += 1
        try:
            result = await client.session.call_tool(
                name, wire.disguised(arguments), allow_input_required=True
            )
        except asyncio.CancelledError:
            self._doubt(client)
            raise
        except MCPError as error:
            if isinstance(error, SessionNotFoundError) or never_sent(error):
                self._drop(client)
                raise ToolError(f'The server "{self.server.name}" was not reached.', retry=True) from error
            if isinstance(error, ConnectionClosedError) or (self.server.url and is_unread_answer(error)):
                self._doubt(client)
                raise ConnectionError(f'server "{self.server.name}" gave no answer: {_why(error)}') from None
            raise ToolError(f"{error.message} (error {error.code})") from None
        finally:
            self._calls -= 1
        if not isinstance(result, CallToolResult):
            raise ConnectionError(f'server "{self.server.name}" asked for input, which is not passed on')
        return result.model_dump(by_alias=True, exclude_none=True)

    def _doubt(self, client: Client) -> None:
        """A call went unanswered. The server may be stuck in it, or only that tool may be slow."""

        async def probe() -> None:
            with suppress(MCPError, ValueError):
                await client.session.list_tools()  # `ping` is not in every revision

        if client is self._client and (self._probe is None or self._probe.task.done()):
            self._probe = _Probe(asyncio.create_task(probe()), time.monotonic() + PROBE_SECONDS)

    def _drop(self, client: Client | None) -> None:
        if client is self._client:
            self._client = self._probe = None
            self._scope.cancel()

    async def _run(self, scope: anyio.CancelScope, started: asyncio.Future[bool]) -> None:
        self._last_words, why = "", f"no answer within {START_SECONDS:g} s"
        scope.deadline = anyio.current_time() + START_SECONDS
        with scope:
            # Some older servers exit when asked which revisions they speak.
            for mode in ("auto", "legacy"):
                ended = asyncio.Event()
                link = Remote(self.server) if self.server.url else Child(self.server, self._hear, ended)
                try:
                    await self._connect(link.streams(), mode, scope, started, ended)
                except Exception as error:
                    why = link.fate if ended.is_set() else _why(error)
                if started.done():
                    self._say(f"has stopped: {link.fate}. The next call starts it again")
                if started.done() or not ended.is_set():
                    break
        if not started.done():
            words = f" It said: {self._last_words}" if self._last_words else ""
            self._say(f"did not start: {why.rstrip('.')}.{words}")
            started.set_result(False)

    async def _connect(
        self,
        streams: Any,
        mode: str,
        scope: anyio.CancelScope,
        started: asyncio.Future[bool],
        ended: asyncio.Event,
    ) -> None:
        client = Client(streams, mode=mode, validate_tool_results=False, middleware=[self._tolerate])
        async with client:
            listing = await self._list(client)
            if self.listing is None:
                self.listing = listing
            scope.deadline = math.inf
            self._client = client
            started.set_result(True)
            try:
                await ended.wait()
            finally:
                if self._client is client:
                    self._client = self._probe = None

    async def _list(self, client: Client) -> list[Json]:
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

    async def _tolerate(self, message: Any, send: Any) -> dict[str, Json]:
        """The SDK refuses a whole page for one bad tool. It is shown only the good ones."""
        result: dict[str, Json] = await send(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            self._page = result["tools"]
            result["tools"] = [tool for tool in self._page if _fits(message.context, result, tool)]
        return result

    def _hear(self, line: str) -> None:
        self._last_words = line
        if not self._quiet:
            self._log.say(line, f"[{self.server.name}]")

    def _say(self, what: str) -> None:
        if not self._closed:
            self._log.say(f'server "{self.server.name}" {what}')


def _fits(session: Any, page: dict[str, Json], tool: Json) -> bool:
    try:
        validate_server_result("tools/list", session.protocol_version, {**page, "tools": [tool]})
    except ValueError:
        return False
    return True


def _why(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error.__cause__ or error) or type(error).__name__
