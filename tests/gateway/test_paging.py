import json
import re
import sys

import pytest

from tests.gateway.place import ALLOW_ALL, table, text

pytestmark = pytest.mark.anyio

LINES = [f"line {number};" for number in range(60)]
SERVER = f"""
from mcp.server import MCPServer
server = MCPServer("long")
server.add_tool(lambda: "".join({LINES}), "plain", structured_output=False)
server.add_tool(lambda: {LINES[:20], LINES[20:]!r}, "blocks", structured_output=False)
server.run()
"""


@pytest.mark.parametrize(
    ("top", "gateway", "names"),
    [
        ("paging = true", "", ["read_more", "plain", "blocks"]),
        ("", "[gateway]\nlazy = true", ["search_tools", "call_tool", "read_more"]),
        ("", "", ["plain", "blocks"]),
    ],
)
async def test_a_client_reads_on_exactly_where_it_has_the_tool(place, top, gateway, names):
    server = table("servers.long", command=[sys.executable, "-c", SERVER])
    place.write(top, gateway, "[limits]\noutput_chars = 200", server, ALLOW_ALL)
    async with place.client() as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == names
        for name in ("plain", "blocks"):
            said, whole = text(await client.call_tool(name)), ""
            assert said.count("read_more") == ("read_more" in names)
            while onward := re.search(r"call read_more with (.*)\.$", said):
                whole += said
                said = text(await client.call_tool("read_more", json.loads(onward[1])))
            shown = re.sub(r"</?untrusted.*|\[truncated.*|This is page[^<]*|\n", "", whole + said)
            assert shown == "".join(LINES)[: None if "read_more" in names else 200]
