"""A server that runs as a child process. Nothing that it starts outlives it, or the gateway."""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from toolsluice.errors import GateError
from toolsluice.gateway import wire
from toolsluice.gateway.environment import child_environment
from toolsluice.gateway.shortcut import Shortcut
from toolsluice.policy.model import Server

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_MAX_LOG_LINE = 1 << 16
_MOST_NOISE = 10  # lines reported
_GRACE = 0.8  # seconds, twice over: the SDK's own client gives the gateway 2 to exit

# A gateway that is killed cleans nothing up, but its pipe to this script closes.
_WATCHDOG = 'read -r _; sleep 1; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'

Confine = Callable[[Server], tuple[str, ...]]  # gives a server's command in the sandbox


class Child:
    def __init__(
        self,
        server: Server,
        hear: Callable[[str], None],
        ended: asyncio.Event,
        confine: Confine | None = None,
    ) -> None:
        """`hear` gets what the server prints besides protocol. `ended` is set when it can answer no more."""
        self._server = server
        self._hear = hear
        self._ended = ended
        self._confine = confine
        self.fate = "it closed its output"
        self.shortcut: Shortcut | None = None

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        to_session, from_child = anyio.create_memory_object_stream[SessionMessage | Exception]()
        to_child, from_session = anyio.create_memory_object_stream[SessionMessage]()
        with ExitStack() as stack, to_session, from_child, to_child, from_session:
            process, (stdin, stdout, stderr) = await self._spawn(stack)
            errors = asyncio.create_task(self._relay(stderr.fileno()))
            outlet = wire.Outlet(stdin.fileno(), on_broken=partial(self._end, to_session))
            shortcut = self.shortcut = Shortcut(outlet)
            try:
                stack.callback(_dismiss, _watchdog(process.pid))
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._receive, stdout.fileno(), to_session, shortcut)
                    tasks.start_soon(_send, outlet, from_session)
                    tasks.start_soon(_outlive, process)
                    yield from_child, to_child
                    tasks.cancel_scope.cancel()
            finally:
                with anyio.CancelScope(shield=True):
                    shortcut.close()
                    outlet.close()
                    stdin.close()
                    await self._stop(process)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(errors, 0.1)

    async def _spawn(self, stack: ExitStack) -> tuple[asyncio.subprocess.Process, list[Any]]:
        # Pipes of our own: with asyncio's, a process does not count as ended while a descendant holds one.
        server, ours, theirs = self._server, [], []
        command = server.command
        if server.sandbox:
            if self._confine is None:
                raise GateError("it needs the sandbox, which this command cannot give it")
            command = await asyncio.to_thread(self._confine, server)
        with ExitStack() as passed:
            for mode in ("wb", "rb", "rb"):
                our, their = os.pipe() if mode == "rb" else reversed(os.pipe())
                os.set_blocking(our, False)
                ours.append(stack.enter_context(os.fdopen(our, mode, buffering=0)))
                theirs.append(their)
                passed.callback(os.close, their)
            try:
                with anyio.CancelScope(shield=True):
                    process = await asyncio.create_subprocess_exec(
                        *command,
                        stdin=theirs[0],
                        stdout=theirs[1],
                        stderr=theirs[2],
                        env=child_environment(server),
                        cwd=server.cwd,
                        start_new_session=True,
                    )
            except OSError as error:
                raise GateError(f"{error.filename or server.command[0]}: {error.strerror}") from None
        return process, ours

    async def _receive(
        self, descriptor: int, session: MemoryObjectSendStream[SessionMessage | Exception], shortcut: Shortcut
    ) -> None:
        noise = 0
        with session, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for line in wire.lines(descriptor, MAX_MESSAGE_BYTES):
                if isinstance(line, wire.Overlong):
                    self.fate = f"it sent a message of more than {MAX_MESSAGE_BYTES} bytes"
                    break
                text = line.decode("utf-8-sig", "replace")
                if (value := _object(text)) and shortcut.takes(value):
                    continue
                if message := value and _message(value):
                    await session.send(message)
                elif (noise := noise + 1) <= _MOST_NOISE:
                    self._hear(f"not protocol, so ignored: {text.strip()}")
        self._ended.set()

    def _end(self, session: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        session.close()
        self._ended.set()

    async def _relay(self, descriptor: int) -> None:
        async for line in wire.lines(descriptor, _MAX_LOG_LINE):
            # The ends of a long line might hold half a credential, which is not recognised.
            self._hear(line.decode(errors="replace").rstrip() if isinstance(line, bytes) else "[a long line]")

    async def _stop(self, process: asyncio.subprocess.Process) -> None:
        """Its input is closed. Then come SIGTERM and SIGKILL, for all of its group."""
        with anyio.move_on_after(_GRACE):
            if code := await process.wait():
                self.fate = f"it exited with status {code}" if code > 0 else f"signal {-code} ended it"
        for number in (signal.SIGTERM, signal.SIGKILL):
            _signal(process, number)
            with anyio.move_on_after(_GRACE):
                await process.wait()


async def _send(outlet: wire.Outlet, messages: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for message in messages:
        outlet.put(wire.line_of(message.message))
        await outlet.room()


def _object(text: str) -> dict[str, Any] | None:
    if not text.lstrip().startswith("{"):
        return None
    try:
        # The standard parser takes half a surrogate pair, which JavaScript servers write when they cut text.
        return dict(json.loads(text))
    except (ValueError, RecursionError):
        return None


def _message(value: dict[str, Any]) -> SessionMessage | None:
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_python(value, by_name=False))
    except (ValueError, RecursionError):
        return None


async def _outlive(process: asyncio.subprocess.Process) -> None:
    """What a dead server leaves running would hold its pipes open."""
    await process.wait()
    _signal(process, signal.SIGKILL)


def _signal(process: asyncio.subprocess.Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


def _watchdog(group: int) -> Popen[bytes]:
    command = ["/bin/sh", "-c", _WATCHDOG, str(group)]
    return Popen(
        command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={"PATH": os.defpath}, start_new_session=True
    )


def _dismiss(watchdog: Popen[bytes]) -> None:
    with watchdog:
        watchdog.kill()
