"""The client's end of the gateway, on standard input and output."""

import asyncio
import os
import select
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp.types import JSONRPCError, JSONRPCMessage, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse

from toolsluice.gateway import envelope, wire
from toolsluice.gateway.server import Received
from toolsluice.tools.limits import Limits

LAST_ANSWERS_SECONDS = 5.0  # for the calls that are running when the input ends
_ENVELOPE_BYTES = 1 << 20


class Stdio:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._unanswered: set[object] = set()
        self._poll = select.poll()
        self._poll.register(outgoing, select.POLLOUT)

    def is_connected(self) -> bool:
        """Whether anyone still holds the other end of the output."""
        return not any(events & (select.POLLERR | select.POLLHUP) for _, events in self._poll.poll(0))

    async def disconnected(self) -> None:
        while self.is_connected():
            await asyncio.sleep(0.25)

    @asynccontextmanager
    async def streams(self, limits: Limits) -> AsyncIterator[tuple[Any, Any]]:
        to_server, from_client = anyio.create_memory_object_stream[SessionMessage | Exception]()
        to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
        # Well past the limit on arguments, so that it is the gate that refuses and records those.
        limit = 4 * limits.argument_bytes + _ENVELOPE_BYTES
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._receive, limit, to_server, to_client.clone())
            tasks.start_soon(self._send, from_server)
            yield from_client, to_client
            tasks.cancel_scope.deadline = anyio.current_time() + 1

    async def _receive(
        self,
        limit: int,
        server: MemoryObjectSendStream[SessionMessage | Exception],
        client: MemoryObjectSendStream[SessionMessage],
    ) -> None:
        with server, client:
            async for line in wire.lines(self._incoming, limit):
                try:
                    message, arguments = envelope.read(line, limit)
                except envelope.Unreadable as error:
                    await client.send(SessionMessage(error.reply))
                    continue
                self._note(message)
                context = ServerMessageMetadata(request_context=Received(arguments, self.is_connected))
                await server.send(SessionMessage(message, context))
            with anyio.move_on_after(LAST_ANSWERS_SECONDS):  # the SDK cancels them once this stream ends
                while self._unanswered:
                    await asyncio.sleep(0.01)

    async def _send(self, messages: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for item in messages:
            with suppress(OSError):  # the client has gone, and its input ends too
                await wire.write(self._outgoing, wire.line_of(item.message))
            if isinstance(item.message, JSONRPCResponse | JSONRPCError):
                self._unanswered.discard(str(item.message.id))

    def _note(self, message: JSONRPCMessage) -> None:
        if isinstance(message, JSONRPCRequest) and message.method != "subscriptions/listen":
            self._unanswered.add(str(message.id))
        elif isinstance(message, JSONRPCNotification) and message.method == "notifications/cancelled":
            self._unanswered.discard(str((message.params or {}).get("requestId")))


@contextmanager
def claimed() -> Iterator[Stdio]:
    """Take the standard streams for the protocol. From now on, whatever prints goes to standard error."""
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    blocking = {descriptor: os.get_blocking(descriptor) for descriptor in (incoming, outgoing)}
    try:
        for descriptor in blocking:
            os.set_blocking(descriptor, False)
        yield Stdio(incoming, outgoing)
    finally:
        for descriptor, was in blocking.items():  # a terminal is shared with its shell
            os.set_blocking(descriptor, was)
