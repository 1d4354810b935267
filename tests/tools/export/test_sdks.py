"""The vendors' own packages take an export as it is, and send it on unchanged."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Annotated, Literal

import anthropic
import mcp
import openai
import pytest
from google import genai
from mcp.server.lowlevel import Server
from mcp.types import ListToolsResult
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionToolParam
from pydantic import BaseModel, Field, TypeAdapter

from toolsluice.tools.export import export
from toolsluice.tools.function import tool
from toolsluice.tools.kinds import Amount, Date

SAID = [{"role": "user", "content": "Hello"}]


class Address(BaseModel):
    city: str
    post_code: str = ""


@tool(name="orders.refund")
def refund(
    order_id: Annotated[str, Field(pattern=r"^SO\d{8}$")],
    amount: Annotated[Amount, Field(gt=0)],
    on: Date,
    billing: Address,
    shipping: Address | None = None,
    way: Literal["card", "cash"] = "card",
) -> Address:
    """Refund an order."""


@tool(behavior="read_only")
def count(labels: dict[str, int]) -> int:
    """Count labels."""


TOOLS = [refund, count]


@pytest.fixture
def api():
    """A stand-in for a hosted model: its address, and the request bodies that it got."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


@pytest.mark.parametrize(
    ("format", "kind"),
    [
        ("openai", ChatCompletionFunctionToolParam),
        ("openai-responses", FunctionToolParam),
        ("anthropic", anthropic.types.ToolParam),
    ],
)
def test_the_sdks_type_knows_every_key(format, kind):
    tools = export(TOOLS, format).tools
    assert TypeAdapter(list[kind]).validate_python(tools) == tools
    assert [each.get("function", each).get("strict", False) for each in tools] == [True, False]


def test_openai_and_anthropic_send_an_export_unchanged(api):
    url, bodies = api
    chat, responses, claude = (export(TOOLS, f).tools for f in ("openai", "openai-responses", "anthropic"))
    with openai.OpenAI(base_url=url, api_key="none") as client:
        client.chat.completions.create(model="m", messages=SAID, tools=chat)
        client.responses.create(model="m", input=SAID, tools=responses)
    with anthropic.Anthropic(base_url=url, api_key="none") as client:
        client.messages.create(model="m", max_tokens=1, messages=SAID, tools=claude)
    assert [body["tools"] for body in bodies] == [chat, responses, claude]


def test_gemini_sends_an_export_unchanged(api):
    url, bodies = api
    tools = export(TOOLS, "gemini").tools
    with genai.Client(api_key="none", vertexai=False, http_options={"base_url": url}) as client:
        client.models.generate_content(model="m", contents="Hello", config={"tools": tools})
    # The SDK may spell a field either way; the API takes both.
    sent = json.dumps(bodies[0]["tools"]).replace("parameters_json_schema", "parametersJsonSchema")
    assert json.loads(sent) == tools


def test_an_mcp_client_lists_an_export_unchanged():
    tools = export(TOOLS, "mcp").tools

    async def list_tools(context, params):
        return ListToolsResult.model_validate({"tools": tools})

    async def listed():
        async with mcp.Client(Server("test", on_list_tools=list_tools)) as client:
            return (await client.list_tools()).tools

    assert [each.model_dump(by_alias=True, exclude_none=True) for each in asyncio.run(listed())] == tools
    assert ["outputSchema" in each for each in tools] == [True, False]
