"""Needs the claude-agent-sdk extra and ANTHROPIC_API_KEY."""

import asyncio

from claude_agent_sdk import (
    ClaudeAgentOptions,
    PermissionResultAllow,
    PermissionResultDeny,
    ResultMessage,
    create_sdk_mcp_server,
    query,
    tool,
)
from shop import HERE, ME, PROMPT, agrees, cancel_order, find_order, orders

from toolsluice import Gate
from toolsluice.integrations.claude_agent_sdk import guard


@tool("find_order", "Give an order's status.", {"order_id": str})
async def find(arguments):
    return {"content": [{"type": "text", "text": find_order(**arguments)}]}


@tool("cancel_order", "Cancel an order.", {"order_id": str})
async def cancel(arguments):
    return {"content": [{"type": "text", "text": cancel_order(**arguments)}]}


async def can_use_tool(name, arguments, about):
    if await asyncio.to_thread(agrees, about.description or name):
        return PermissionResultAllow()
    return PermissionResultDeny(message="The user said no.")


async def main():
    shop = create_sdk_mcp_server("shop", tools=[find, cancel])
    options = ClaudeAgentOptions(mcp_servers={"shop": shop}, can_use_tool=can_use_tool, setting_sources=[])

    gate = Gate(policy=HERE / "claude.toml", partial=True)
    options = guard(options, gate.session("assistant", user=ME), by=ME)

    async for message in query(prompt=PROMPT, options=options):
        if isinstance(message, ResultMessage):
            print(message.result, orders)


asyncio.run(main())
