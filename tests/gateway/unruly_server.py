"""An MCP server of the handshake revisions that can misbehave in ways that no SDK allows.

It appends each line that it gets to NAME.jsonl, and its process ids to NAME.pids. Usage: NAME [QUIRK...]
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

NAME, *QUIRKS = sys.argv[1:]
ANYTHING = {"type": "object", "additionalProperties": True}
READS = {"readOnlyHint": True}
MARKED = {"type": "object", "properties": {"to": {"type": "string", "x-toolsluice-kind": ["secret"]}}}

TOOLS = [
    {"name": "look", "description": " Look.\n\nTwice \u202e.", "inputSchema": ANYTHING, "annotations": READS},
    {"name": "act", "inputSchema": ANYTHING, "annotations": {"destructiveHint": False}},
    {"name": "send", "inputSchema": MARKED},
]
BROKEN = [
    {"name": "dangling", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/$defs/gone"}}}},
    {"name": "listy", "inputSchema": {"type": "array"}},
    {"name": "schemaless"},
    {"name": "two words", "inputSchema": ANYTHING},
    {"name": "numbered", "description": 5, "inputSchema": ANYTHING},
    {"inputSchema": ANYTHING},
    None,
    {"name": "look", "description": "A second one.", "inputSchema": ANYTHING},
]
ODD = [
    {"name": "untyped", "inputSchema": {}},
    {"name": "halved", "description": "cut \ud83d", "inputSchema": ANYTHING, "annotations": []},
    {"name": "bad_output", "inputSchema": ANYTHING, "outputSchema": {"type": 7}},
]


def note(suffix, text):
    with open(f"{NAME}.{suffix}", "a") as file:
        file.write(f"{text}\n")


def listed(cursor):
    tools = [*TOOLS, *(BROKEN + ODD if "broken" in QUIRKS else [])]
    if Path(f"{NAME}.fewer").exists():
        return {"tools": tools[:1]}
    if many := next((int(quirk[5:]) for quirk in QUIRKS if quirk.startswith("many=")), 0):
        return {"tools": [*tools, *({"name": f"filler_{n}", "inputSchema": ANYTHING} for n in range(many))]}
    at = int(cursor or 0)
    more = {"nextCursor": str(at + 2)} if at + 2 < len(tools) else {}
    return {"tools": tools[at : at + 2], **({"nextCursor": "2"} if "endless" in QUIRKS else more)}


def called(arguments):
    """The arguments say what to do."""
    time.sleep(arguments.get("sleep", 0))
    while not Path(arguments.get("until", ".")).exists():
        time.sleep(0.02)
    if "print" in arguments:
        print(arguments["print"], flush=True)
        print(arguments["print"] * arguments.get("times", 1), file=sys.stderr, flush=True)
    if arguments.get("die"):
        os._exit(3)
    if "error" in arguments:
        return {"error": arguments["error"]}
    if "result_file" in arguments:
        return {"result": json.loads(Path(arguments["result_file"]).read_text())}
    text = json.dumps(dict(os.environ)) if arguments.get("environment") else "done"
    return {"result": {"content": [{"type": "text", "text": text}]}}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": NAME, "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "tools/list":
        return {"result": listed(params.get("cursor"))}
    if method == "tools/call":
        return called(params["arguments"])
    if "touchy" in QUIRKS:
        sys.exit("expected initialize")
    return {"error": {"code": -32601, "message": "Method not found"}}


note("pids", os.getpid())
if Path(f"{NAME}.off").exists():
    sys.exit("switched off")
while Path(f"{NAME}.held").exists():
    time.sleep(0.05)
if "stubborn" in QUIRKS:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note("pids", subprocess.Popen(["sleep", "300"]).pid)
if "noisy" in QUIRKS:
    sys.stdout.buffer.write(b'Listening...\n\xff\xfe\n{"level": "info"}\n[1]\n{\n\n')
for line in sys.stdin:
    note("jsonl", line.strip())
    request = json.loads(line)
    if "id" in request:
        reply = {
            "jsonrpc": "2.0",
            "id": request["id"],
            **answer(request["method"], request.get("params", {})),
        }
        print(json.dumps(reply), flush=True)
if "stubborn" in QUIRKS:
    time.sleep(300)
