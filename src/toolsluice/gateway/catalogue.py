"""The servers' tools in a gate, and the checks that can be made only once they are known."""

import asyncio
import time
from collections.abc import Callable, Sequence

from toolsluice.errors import GateError, PolicyError
from toolsluice.gate import Gate
from toolsluice.gateway.importing import collect
from toolsluice.gateway.log import Log
from toolsluice.gateway.unmarked import warnings
from toolsluice.gateway.upstream import Upstream
from toolsluice.policy.model import Server
from toolsluice.session import Session

PATIENCE = 10.0  # seconds for which one slow server may hold up the others


class Catalogue:
    def __init__(self, gate: Gate, session: Session, servers: Sequence[Server], log: Log) -> None:
        self._gate, self._session, self._log = gate, session, log
        self._upstreams = [Upstream(server, log) for server in servers]
        self._absent = list(self._upstreams)  # their tools are not in the gate yet
        self._own = {tool.name for tool in gate.tools if tool.handler}
        self._owners = dict.fromkeys(self._own, "the application")
        self._joining: dict[Upstream, asyncio.Task[None]] = {}
        self._said: set[str] = set()
        self._is_open = False
        self.listed: frozenset[str] = frozenset()  # the names that the session may use
        self.on_change: Callable[[], object] = lambda: None
        # What would have stopped the gateway at the start also does when a late server brings it to light.
        self.fault: asyncio.Future[GateError] = asyncio.get_running_loop().create_future()

    def is_upstream(self, name: str) -> bool:
        return name in self._owners and name not in self._own

    async def open(self) -> None:
        """Start all servers side by side. Raises GateError if none starts, or the policy does not fit."""
        await self.gather(PATIENCE)
        while self._joining and not any(upstream.listing is not None for upstream in self._upstreams):
            await asyncio.wait(self._joining.values(), return_when=asyncio.FIRST_COMPLETED)
        self._take()
        if len(self._absent) == len(self._upstreams) and not self._own:
            raise GateError("No server started, so there is nothing to serve.")
        self._is_open = True

    async def gather(self, patience: float) -> None:
        """Try the absent servers again, and wait for each until its start is `patience` seconds old."""
        for upstream in self._absent:
            if upstream not in self._joining:
                self._joining[upstream] = asyncio.create_task(self._join(upstream, upstream.start()))
        for upstream, joining in list(self._joining.items()):
            await asyncio.wait([joining], timeout=max(0, upstream.began + patience - time.monotonic()))

    async def close(self) -> None:
        await asyncio.gather(*(upstream.close() for upstream in self._upstreams), *self._joining.values())

    async def _join(self, upstream: Upstream, start: asyncio.Future[bool]) -> None:
        started = await start
        del self._joining[upstream]
        if started and self._is_open and upstream in self._absent and not self.fault.done():
            try:
                self._take()
                self.on_change()
            except GateError as error:
                self.fault.set_result(error)

    def _take(self) -> None:
        for upstream in [one for one in self._absent if one.listing is not None]:
            self._absent.remove(upstream)
            for tool in collect(upstream, self._owners, self._log):
                # With a preset, a name that the policy describes is at first taken for a coding host's tool.
                self._gate.register(tool, replace=True)
        try:
            self._gate.verify_policy()
        except PolicyError as error:
            served = [one.server for one in self._upstreams if one not in self._absent]
            known = (*self._gate.policy.servers, *(one.server for one in self._absent))
            if not (missing := dict.fromkeys(server.name for server in known if server not in served)):
                raise
            self._warn(f"{error} It may belong to a server that is not running: {', '.join(missing)}.")
        tools = self._session.available()
        self.listed = frozenset(tool.name for tool in tools)
        if not tools and not self._absent:
            self._warn(f'there is no tool that agent "{self._session.agent}" and its user may use.')
        for warning in warnings(self._gate.policy, [tool for tool in tools if self.is_upstream(tool.name)]):
            self._warn(warning)

    def _warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._log.say(f"warning: {text}")
