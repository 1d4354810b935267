"""The life of `toolsluice serve`: whose session it is, and how it starts and ends."""

import asyncio
import getpass
import os
import signal
from collections.abc import Sequence

from toolsluice.errors import GateError
from toolsluice.gate import Gate
from toolsluice.gateway.catalogue import Catalogue
from toolsluice.gateway.environment import credentials, wrapped
from toolsluice.gateway.importing import address
from toolsluice.gateway.log import Log
from toolsluice.gateway.server import Gateway, Options
from toolsluice.gateway.stdio import Stdio
from toolsluice.policy.model import DEFAULT_AGENT, Server
from toolsluice.session import Session
from toolsluice.values import dumps


def run(gate: Gate, stdio: Stdio, command: tuple[str, ...], options: Options) -> None:
    """Serve until the client goes or a signal comes. Raises GateError."""
    servers = (wrapped(command, gate.policy),) if command else gate.policy.servers
    if not servers and not any(tool.handler for tool in gate.tools):
        where = gate.policy.paths[-1] if gate.policy.paths else "a toolsluice.toml"
        raise GateError(f"There is nothing to serve. Add [servers.NAME] to {where}, or end with: -- COMMAND")
    gate.add_secrets(credentials(servers))
    session = _session(gate, options.agent, options.user, address(servers[0]) if command else "")
    with Log(gate.masker) as log:
        asyncio.run(_serve(gate, session, servers, stdio, log, options))


def _session(gate: Gate, agent: str | None, user: str | None, server: str) -> Session:
    """The same OS user, policy file and agent get the same session. So does the same `-- COMMAND`, only."""
    policy, login = gate.policy, _login()
    agent = agent or (policy.agents[0] if len(policy.agents) == 1 else None)
    who = policy.user(user or login)
    files = [os.path.realpath(path) for path in policy.paths[-1:]]
    parts = dumps([login, who.id, who.tenant, files, agent or DEFAULT_AGENT, server])
    return gate.session(agent, who, f"mcp-{gate.store.key().digest('gateway', parts)[:12]}")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


async def _serve(
    gate: Gate, session: Session, servers: Sequence[Server], stdio: Stdio, log: Log, options: Options
) -> None:
    catalogue = Catalogue(gate, session, servers, log)
    gateway = Gateway(gate, session, catalogue, options)
    signalled = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)

    async def work() -> None:
        opening, gone = asyncio.create_task(catalogue.open()), asyncio.create_task(stdio.disconnected())
        if await _first(opening, gone) is opening:
            async with stdio.streams(gate.policy.limits) as streams:
                await gateway.serve(*streams)

    async def fail() -> None:
        raise await asyncio.shield(catalogue.fault)

    try:
        await _first(*map(asyncio.create_task, (work(), fail(), signalled.wait())))
    finally:
        await gateway.close()
        await catalogue.close()


async def _first(*tasks: asyncio.Task[object]) -> asyncio.Task[object]:
    """The task that ends first, or its error. The others are cancelled, and have ended too."""
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    first = next(task for task in tasks if task in done)
    first.result()
    return first
