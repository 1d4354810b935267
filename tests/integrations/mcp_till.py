"""An MCP server on stdio with one tool, which takes money and then fails if the amount is odd."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("till")


@server.tool()
def charge(amount: int) -> str:
    with Path(sys.argv[1], "effects").open("a") as effects:
        print(f"charged {amount}", file=effects)
    if amount % 2:
        raise ConnectionError("no receipt")
    return "charged"


server.run()
