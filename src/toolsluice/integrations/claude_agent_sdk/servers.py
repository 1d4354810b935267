"""In-process MCP servers, with the gate between the host and their tools."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcp import Client, types
from mcp.server import Server

from toolsluice.errors import Reported
from toolsluice.integrations.calls import Proposal, unreachable
from toolsluice.integrations.door import under
from toolsluice.session import Session
from toolsluice.values import Arguments

_FORWARDED = ("resources/list", "resources/templates/list", "resources/read", "prompts/list", "prompts/get")


class Admitted(NamedTuple):
    """A call that the hook has seen, and so knows the agent of."""

    session: Session
    call: Proposal


async def listed(server: Server[Any]) -> list[types.Tool]:
    async with Client(server) as client:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        return tools


def gated(
    name: str, shown: list[types.Tool], behind: Server[Any] | None, admitted: Callable[[str], Admitted | None]
) -> Server[Any]:
    """With no server `behind` it, the tools are the gate's own."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[tool.model_copy(update={"output_schema": None}) for tool in shown]
        )

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        found = admitted(str((params.meta or {}).get("claudecode/toolUseId")))
        if found is None or not found.call.name.endswith(params.name):
            return _reply(
                "The gate's hook did not see this call, so nothing ran. Tell the user.", [], ok=False
            )
        files: list[Any] = []
        entry = behind.get_request_handler("tools/call") if behind else None

        async def perform(arguments: Arguments) -> str:
            assert entry is not None
            output: Any = await entry.handler(context, params.model_copy(update={"arguments": arguments}))
            files.extend(part for part in output.content if part.type in ("image", "audio"))
            text = "\n".join(map(_text, output.content))
            if output.is_error:  # the SDK has turned any exception into this
                raise Reported(text)
            return text

        with under(found.session):
            call = found.call._replace(arguments=params.arguments)
            result = await call.arun(perform if entry else unreachable)
        return _reply(result.content, files if result.ok else [], ok=result.ok)

    more: dict[str, Any] = (
        {"lifespan": behind.lifespan, "instructions": behind.instructions} if behind else {}
    )
    server: Server[Any] = Server(name, version="1", on_list_tools=list_tools, on_call_tool=call_tool, **more)
    for method in _FORWARDED:
        if forwarded := behind and behind.get_request_handler(method):
            server.add_request_handler(method, forwarded.params_type, forwarded.handler)
    return server


def _text(part: Any) -> str:
    inner = getattr(part, "resource", part)
    return str(
        getattr(inner, "text", None) or getattr(inner, "uri", None) or "[file]" * (part.type != "text")
    )


def _reply(text: str, files: list[Any], *, ok: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text), *files], is_error=not ok)
