"""The MCP gateway: one server to its client, and a client to each of the policy's servers."""

import asyncio

from toolsluice.gateway.described import upstream_of
from toolsluice.gateway.environment import credentials
from toolsluice.gateway.importing import collect
from toolsluice.gateway.log import Log
from toolsluice.gateway.readers import placeholder, readers_of
from toolsluice.gateway.shelving import vetted
from toolsluice.output.masking import Masker
from toolsluice.policy.model import Policy
from toolsluice.sandbox.servers import confiner
from toolsluice.store.store import store_files, store_url
from toolsluice.tools.tool import Tool

__all__ = ["upstream_tools"]


def upstream_tools(policy: Policy) -> list[Tool]:
    """Start the policy's servers, list their tools and stop them. The tools can be checked, but not run.

    A server that does not start, or a tool that cannot be used, is reported on standard error. Such a tool
    comes back with no handler, so that a policy may still name it. Raises GateError if two names collide.
    """

    async def listed(log: Log) -> list[Tool]:
        confine = confiner(policy, store_files(store_url(policy.store)))
        upstreams = [upstream_of(server, log, quiet=True, confine=confine) for server in policy.servers]
        try:
            await asyncio.gather(*(upstream.start() for upstream in upstreams))
        finally:
            await asyncio.gather(*(upstream.close() for upstream in upstreams))
        owners: dict[str, str] = {}
        lists = [vetted(policy, one, collect(one, owners, log), log, pin=False) for one in upstreams]
        reading = [placeholder(reader) for upstream in upstreams for reader in readers_of(upstream)]
        return [tool for tools in (*lists, reading) for tool in tools]

    with Log(Masker(secrets=credentials(policy.servers))) as log:
        return asyncio.run(listed(log))
