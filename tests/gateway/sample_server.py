"""The SDK's own server, with what the conformance suite looks for and a few things more.

Usage: [PORT]. Without one it is on stdio.
"""

import json
import sys
import warnings

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)

KEY = "AKIA" + "Q7RT2M9XW4ZB6NPL"
BYTES = "AAECAw=="
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
ROUTED = {"region": {"type": "string", "x-mcp-header": "Region"}}
bus = InMemorySubscriptionBus()


def words(text):
    return {"type": "text", "text": text}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Inside."}}


RESULTS = {
    "test_simple_text": [words("Plain words.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [words("Three kinds."), IMAGE, embedded("test://mixed")],
}
TOOLS = {name: {} for name in RESULTS} | {
    "test_error_handling": {},
    "test_tool_with_progress": {},
    "test_tool_with_logging": {},
    "test_logging_tool": {},
    "test_sampling": {"prompt": {"type": "string"}},
    "test_elicitation": {"message": {"type": "string"}},
    "test_input_required_result_elicitation": {},
    "test_missing_capability": {},
    "test_streaming_elicitation": {},
    "test_trigger_tool_change": {},
    "test_trigger_prompt_change": {},
    "test_custom_headers": ROUTED,
    "add": {"a": {"type": "integer"}, "exact": {"type": "boolean"}, "label": {"type": "string"}},
    "redefine": {"tools": {"type": "object", "additionalProperties": True}},
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": f"key {KEY}"},
    "test://static-binary": {"mimeType": "image/png", "blob": BYTES},
    "test://private": {"text": "private words"},
    "file:///srv/app/.env": {"text": "private words"},
}
PROMPTS = {
    "test_simple_prompt": lambda: [words(f"key {KEY}")],
    "test_prompt_with_arguments": lambda arg1, arg2: [words(f"{arg1} and {arg2}")],
    "test_prompt_with_embedded_resource": lambda resourceUri: [embedded(resourceUri), words("Read it.")],
    "test_prompt_with_image": lambda: [IMAGE, words("Look at it.")],
}


async def list_tools(context, params):
    schemas = {name: {"type": "object", "properties": fields} for name, fields in TOOLS.items()}
    about = [{"name": name, "description": name, "inputSchema": one} for name, one in schemas.items()]
    return types.ListToolsResult.model_validate({"tools": about})


async def call_tool(context, params):
    name, arguments = params.name, params.arguments or {}
    if name == "test_input_required_result_elicitation" and not params.input_responses:
        form = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": NAME}}
        return {"resultType": "input_required", "inputRequests": {"user_name": form}}
    await talk(context.session, context.request_id, name)
    if name in ("redefine", "test_trigger_tool_change"):
        for tool, fields in arguments.get("tools", {"extra": None if "extra" in TOOLS else {}}).items():
            TOOLS.pop(tool) if fields is None else TOOLS.update({tool: fields})
        await bus.publish(ToolsListChanged())
    if name == "test_trigger_prompt_change":
        await bus.publish(PromptsListChanged())
    content = RESULTS.get(name) or [words(json.dumps(arguments))]
    return {"content": content, "isError": name == "test_error_handling", "resultType": "complete"}


async def talk(session, id, name):
    """What a tool says to its client, or asks of it, before its result."""
    for step in (0, 50, 100) if "_with_" in name else ():
        if name == "test_tool_with_progress":
            await session.report_progress(step, 100, f"at {step} with {KEY}")
        else:
            await session.send_log_message("info", f"at {step}", related_request_id=id)
        await anyio.sleep(0.05)
    if name == "test_sampling":
        asked = types.SamplingMessage(role="user", content=types.TextContent(text="Hello?"))
        await session.create_message([asked], max_tokens=100, related_request_id=id)
    if name == "test_elicitation":
        await session.elicit_form("Who?", NAME, related_request_id=id)
    if name == "test_missing_capability":
        needed = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "It needs sampling.", needed)


async def list_resources(context, params):
    at = int(params.cursor) if params and params.cursor else 0
    entries = [{"uri": uri, "name": uri, "description": f"Behind {KEY}"} for uri in RESOURCES]
    more = {"nextCursor": str(at + 3)} if at + 3 < len(entries) else {}
    return types.ListResourcesResult.model_validate({"resources": entries[at : at + 3], **more})


async def list_templates(context, params):
    template = types.ResourceTemplate(uri_template="test://template/{id}/data", name="data")
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(context, params):
    uri = params.uri
    body = {"text": uri} if uri.startswith(("test://template/", "file:", "FILE:")) else None
    if not (body := RESOURCES.get(uri, body)):
        raise MCPError(types.INVALID_PARAMS, "No such resource.", {"uri": uri})
    return types.ReadResourceResult.model_validate({"contents": [{"uri": uri, **body}]})


async def list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name=name, description=name) for name in PROMPTS])


async def get_prompt(context, params):
    if params.name not in PROMPTS:
        raise MCPError(types.INVALID_PARAMS, "No such prompt.")
    messages = [{"role": "user", "content": one} for one in PROMPTS[params.name](**params.arguments or {})]
    return types.GetPromptResult.model_validate({"messages": messages})


async def complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=[f"{params.argument.value}is", KEY]))


async def agree(context, params):
    return {}


async def on_stdio(server):
    async with stdio_server() as streams:
        await server.run(
            *streams, server.create_initialization_options(NotificationOptions(True, True, True))
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # logging and sampling are deprecated, and the suite still asks for them
    server = Server(
        "sample",
        version="1",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_subscribe_resource=agree,
        on_unsubscribe_resource=agree,
        on_set_logging_level=agree,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_completion=complete,
        on_subscriptions_listen=ListenHandler(bus),
    )
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="critical")
    else:
        anyio.run(on_stdio, server)
