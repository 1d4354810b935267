"""Reading a server's resource, or getting its prompt, as a call of a tool, so that the policy covers it."""

import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from toolsluice.gateway import results
from toolsluice.gateway.importing import address
from toolsluice.gateway.upstream import Upstream
from toolsluice.policy.model import Server
from toolsluice.tools.profile import Kind
from toolsluice.tools.tool import Tool
from toolsluice.values import Arguments, Json

_VERBS = {"resources": "read_resource", "prompts": "get_prompt"}
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}


def name(server: Server, kind: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '_', server.name)[:100]}.{_VERBS[kind]}"


def readers_of(upstream: Upstream) -> Iterator[Tool]:
    async def read_resource(uri: str, paths: Json = None, url: Json = None) -> Json:
        contents = (await upstream.request("resources/read", {"uri": uri}))["contents"]
        return results.packed_blocks([{"type": "resource", "resource": one} for one in contents])

    async def get_prompt(name: str, arguments: Json = None) -> Json:
        prompt = await upstream.request("prompts/get", {"name": name, "arguments": arguments or {}})
        about = {"roles": [one["role"] for one in prompt["messages"]], "about": prompt.get("description")}
        return results.packed_blocks([one["content"] for one in prompt["messages"]], about)

    if "resources" in upstream.offers:
        fields = {"uri": _TEXT, "paths": _TEXTS, "url": _TEXT}
        yield _tool(upstream, "resources", read_resource, fields, {"paths": "read_path", "url": "url"})
    if "prompts" in upstream.offers:
        fields = {"name": _TEXT, "arguments": {"type": "object", "additionalProperties": _TEXT}}
        yield _tool(upstream, "prompts", get_prompt, fields, {})


def placeholder(reader: Tool) -> Tool:
    """Stands for it in a gate, so that the policy may name it, and is in no list of tools."""
    about = {"behavior": reader.behavior, "risk": reader.risk, "kinds": reader.kinds, "owner": reader.owner}
    return Tool.hosted(reader.name, reader.description, **about)  # type: ignore[arg-type]


def resource(uri: str) -> Arguments:
    """The arguments that read `uri`. Servers differ in which file a `file:` URI means, so all are judged."""
    try:
        parts = urlsplit(uri.strip())
    except ValueError:
        return {"uri": uri, "url": uri}
    if parts.scheme in ("http", "https"):
        return {"uri": uri, "url": uri}
    if parts.scheme != "file":
        return {"uri": uri}
    rest = re.sub(r"(?i)^file:(?://(?:localhost(?=/))?)?", "", uri.strip())
    paths = (spelling for path in (parts.path, rest) for spelling in (unquote(path), path))
    return {"uri": uri, "paths": list(dict.fromkeys(filter(None, paths)))}


def _tool(upstream: Upstream, kind: str, handler: Json, fields: Json, kinds: dict[str, Kind]) -> Tool:
    server = upstream.server
    tool = Tool.from_schema(
        name(server, kind),
        f'Reads one of the {kind} of server "{server.name}".',
        {"type": "object", "properties": fields, "required": [next(iter(fields))]},
        handler,
        behavior="read_only",
        risk="low" if server.trust_hints else "medium",  # that it only reads is the server's own word
        kinds=kinds,
        owner=server.name,
        version=address(server),
        output_schema=results.PACKED,
    )
    tool.check(upstream.require)
    return tool
