"""Past some number of tools the client is shown two, and finds the rest."""

import json

import pytest
from mcp import MCPError

from tests.gateway.place import ALLOW_ALL, approval_id, server, text

pytestmark = pytest.mark.anyio

RULES = """
[tools.act]
description = "Water the plants in the greenhouse."
[[rules]]
decision = "deny"
tool = "send"
[[rules]]
decision = "deny"
tool = "act"
when = "has(args.flood)"
"""


async def test_two_fixed_tools_lead_to_the_others_whose_rules_hold(place, mode):
    place.write(server("a", "many=38"), RULES)
    async with place.client(mode=mode) as client:
        assert len((await client.list_tools()).tools) == 40
        with pytest.raises(MCPError, match="no such tool"):
            await client.call_tool("search_tools", {"query": "water"})

        place.write(server("a", "many=38"), "[gateway]\nlazy = 39", RULES)
        listed = [tool.name for tool in (await client.list_tools()).tools]
        assert listed == ["search_tools", "call_tool", "read_more"]
        found = text(await client.call_tool("search_tools", {"query": "water the plants"})).splitlines()[1]
        assert (json.loads(found)["name"], json.loads(found)["inputSchema"]["type"]) == ("act", "object")
        assert '"send"' not in text(await client.call_tool("search_tools", {"query": "send"}))

        async def call(name, **arguments):
            return await client.call_tool("call_tool", {"name": name, "arguments": arguments})

        assert "policy denied" in text(await call("act", flood=True))
        assert text(await call("send")) == text(await call("invented")) == text(await call("call_tool"))
        with place.gate() as gate:
            request = gate.approvals.approve(approval_id(await call("act", litres=2)), by="lin")
        assert (request.tool, request.arguments, place.calls("a")) == ("act", {"litres": 2}, [])
        assert "done" in text(await call("act", litres=2))


def test_inner_arguments_are_judged_as_sent_and_a_long_list_has_pages(place):
    place.write(server("a", "many=1100"), ALLOW_ALL)

    def listed(**params):
        return gateway.ask(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params}))

    with place.raw() as gateway:
        for arguments in (
            '{"name": "act", "arguments": {"to": "mei", "to": "mallory"}}',
            '{"name": "look", "name": "act"}',
            '{"name": "act", "arguments": {}, "arguments": {"a": 1}}',
            '{"name": "act", "argumnets": {}}',
            "[]",
        ):
            assert gateway.ask(gateway.call("call_tool", arguments))["result"]["isError"], arguments
        gateway.ask(gateway.call("call_tool", '{"name": "act", "arguments": {"amount": 19.90}}'))
        [line] = place.calls("a")
        assert '{"amount":19.90}' in line

        place.write(server("a", "many=1100"), "[gateway]\nlazy = false", ALLOW_ALL)
        first = listed()["result"]
        last = listed(cursor=first["nextCursor"])["result"]
        assert len({tool["name"] for tool in first["tools"] + last["tools"]}) == 1103
        assert "nextCursor" not in last
        assert listed(cursor="1000-invented")["error"]["code"] == -32602
