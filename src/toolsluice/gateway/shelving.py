"""Takes a server's tools to the lock."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence

from toolsluice.errors import GateError
from toolsluice.gateway import readers
from toolsluice.gateway.described import upstream_of
from toolsluice.gateway.environment import credentials
from toolsluice.gateway.importing import collect
from toolsluice.gateway.log import Log
from toolsluice.gateway.upstream import Upstream
from toolsluice.output.masking import Masker
from toolsluice.policy.model import Policy, Server
from toolsluice.sandbox.servers import confiner
from toolsluice.store.store import store_files, store_url
from toolsluice.tools.tool import Tool
from toolsluice.values import Json
from toolsluice.vetting.lock import Lock
from toolsluice.vetting.offers import Shelf

_CLAIMS = {"title": "title", "annotations": "annotations", "outputSchema": "output_schema"}
_AN_APIS = {"request": "request"}


def chosen(policy: Policy, only: Sequence[str]) -> tuple[Server, ...]:
    """The servers that `--server` names, or else all. Raises GateError."""
    known = [server.name for server in policy.servers]
    if unknown := [name for name in only if name not in known]:
        raise GateError(f'The policy has no server "{unknown[0]}". It has: {", ".join(known) or "none"}.')
    return tuple(server for server in policy.servers if not only or server.name in only)


def pinned_names(policy: Policy, servers: Iterable[Server]) -> Iterator[str]:
    """What a policy may call the tools of servers that are not started. Raises GateError."""
    for server in servers:
        yield from (server.prefix + key for key in Lock(policy).pins(server.name) or ())
        yield from (readers.name(server, kind) for kind in ("resources", "prompts"))


def vetted(policy: Policy, upstream: Upstream, tools: Iterable[Tool], log: Log, *, pin: bool) -> list[Tool]:
    """The same names, as reviewed or held back. Raises GateError if the lock cannot be read."""
    if upstream.listing is None:  # a server that is down has not been seen
        return list(tools)
    shelf = _shelf(policy, upstream, tools)
    if pin:
        shelf.pin(log.say)
    return shelf.served(log.say)


def shelves(policy: Policy, servers: Sequence[Server]) -> list[Shelf]:
    """Start the servers, list their tools and stop them. One that does not start is reported and left out."""

    async def listed(log: Log) -> list[Shelf]:
        confine = confiner(policy, store_files(store_url(policy.store)))
        upstreams = [upstream_of(server, log, quiet=True, confine=confine) for server in servers]
        try:
            await asyncio.gather(*(upstream.start() for upstream in upstreams))
        finally:
            await asyncio.gather(*(upstream.close() for upstream in upstreams))
        return [_shelf(policy, one, collect(one, {}, log)) for one in upstreams if one.listing is not None]

    with Log(Masker(secrets=credentials(servers))) as log:
        return asyncio.run(listed(log))


def _shelf(policy: Policy, upstream: Upstream, tools: Iterable[Tool]) -> Shelf:
    claims: dict[str, dict[str, Json]] = {}
    known = _CLAIMS | _AN_APIS if upstream.server.openapi else _CLAIMS
    for entry in upstream.listing or ():
        if isinstance(entry, dict):
            said = {ours: entry.get(theirs) for theirs, ours in known.items()}
            claims.setdefault(f"{upstream.server.prefix}{entry.get('name')}", said)
    return Shelf(policy, upstream.server, tools, claims)
