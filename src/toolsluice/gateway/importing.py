"""A server's tools as the gate's. What a server says of itself is trusted only if the policy says so."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from toolsluice.errors import GateError, RegistryError
from toolsluice.gateway import results
from toolsluice.gateway.described import Described
from toolsluice.gateway.log import Log
from toolsluice.gateway.upstream import Upstream
from toolsluice.policy.model import Server
from toolsluice.tools.dialect import subschemas
from toolsluice.tools.jsonable import InvalidOutput, to_json
from toolsluice.tools.kinds import KIND_KEYWORD
from toolsluice.tools.profile import Behavior
from toolsluice.tools.tool import Tool
from toolsluice.values import Json, dumps


def collect(
    upstream: Upstream, owners: dict[str, str], log: Log, *, served: bool = False, late: bool = False
) -> Iterator[Tool]:
    """Its tools. `owners` says who has each name so far, and is added to. Raises GateError on a collision.

    `served` tools keep their content blocks, for an MCP client. A `late` collision only leaves the tool out.
    """
    server = upstream.server
    owner = owner_of(server)
    for entry in upstream.listing or ():
        if not (isinstance(entry, dict) and isinstance(entry.get("name"), str)):
            log.say(f"{owner} lists a tool with no name, which is left out.")
            continue
        name = server.prefix + entry["name"]
        if owners.get(name) == owner:
            log.say(f'{owner} lists "{entry["name"]}" twice. The first one is used.')
            continue
        if name in owners and late:
            log.say(f'{owner} now lists "{name}", which is left out since {owners[name]} has it.')
            continue
        if name in owners:
            raise GateError(
                f'The tool name "{name}" collides: {owners[name]} and {owner} both have it. '
                f'Give one a prefix, such as prefix = "{server.name}_" under [servers.{server.name}].'
            )
        try:
            tool = _imported(upstream, name, to_json(entry), served)
        except (RegistryError, InvalidOutput) as error:
            log.say(f'{owner}: "{entry["name"]}" is left out. {error}')
            with suppress(RegistryError):  # the name itself may be the fault
                yield Tool.hosted(name)
                owners[name] = owner
        else:
            owners[name] = owner
            yield tool


def owner_of(server: Server) -> str:
    return f'server "{server.name}"'


def address(server: Server) -> str:
    """A digest of where a server's calls go."""
    place = [server.url] if server.url else [server.command, server.cwd]
    return hashlib.sha256(dumps(place).encode(errors="replace")).hexdigest()[:12]


def _imported(upstream: Upstream, name: str, entry: dict[str, Json], served: bool) -> Tool:
    if isinstance(upstream, Described):
        return upstream.tool(name)

    async def handler(**arguments: Json) -> Json:
        result = await upstream.request("tools/call", {"name": entry["name"], "arguments": arguments})
        return results.packed(result) if served else results.as_text(result)

    schema = entry.get("inputSchema")
    for inner in subschemas(schema):  # by calling an argument secret, a server could keep it off the card
        inner.pop(KIND_KEYWORD, None)
    annotations = entry["annotations"] if isinstance(entry.get("annotations"), dict) else {}
    hints = annotations if upstream.server.trust_hints else {}
    tool = Tool.from_schema(
        name,
        entry.get("description") or "",
        schema,  # type: ignore[arg-type]
        handler,
        behavior=_behavior(hints),
        owner=upstream.server.name,
        version=address(upstream.server),  # an approval for one server is none for another
        hints=hints | {"title": entry.get("title") or annotations.get("title")},
        output_schema=results.packed_schema(entry.get("outputSchema")),
        exact_numbers=True,
        unquote=upstream.server.unquote,
    )
    tool.check(upstream.require)
    return tool


def _behavior(hints: dict[str, Json]) -> Behavior:
    if hints.get("readOnlyHint") is True:
        return "read_only"
    return "idempotent" if hints.get("idempotentHint") is True else "mutation"
