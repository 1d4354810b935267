"""An MCP server with the tools that the file in its first argument lists. It notes calls in FILE.calls."""

import json
import sys
from pathlib import Path

TOOLS = json.loads(Path(sys.argv[1]).read_text())
HELLO = {"serverInfo": {"name": "listed", "version": "1"}, "capabilities": {"tools": {}}}
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", **HELLO},
    "tools/list": {"tools": TOOLS},
    "tools/call": {"content": [{"type": "text", "text": "done"}]},
}

for request in map(json.loads, sys.stdin):
    if request.get("method") == "tools/call":
        with open(f"{sys.argv[1]}.calls", "a") as calls:
            print(request["params"]["name"], file=calls)
    if "id" in request:
        known = request["method"] in RESULTS
        reply = (
            {"result": RESULTS[request["method"]]} if known else {"error": {"code": -32601, "message": "No"}}
        )
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
