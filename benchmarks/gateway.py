"""The latency that the gateway adds to one call, with policy and audit on, beside FastMCP's bare proxy.

    python benchmarks/gateway.py [--calls N]

The server is mcp-server-time on stdio. The client only writes a line and reads one, so that its own time
hides nothing. Contenders take turns call by call, and every answer is checked. FastMCP gets an environment
of its own in .cache/.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

FASTMCP = "fastmcp==4.2.12"
PEER = Path(__file__).resolve().parent.parent / ".cache" / "fastmcp"
SERVER = [sys.executable, "-m", "mcp_server_time"]
WARM_UP = 50
POLICY = f"""
[servers.time]
command = {json.dumps(SERVER)}

[tools.get_current_time]
behavior = "BEHAVIOR"

[[rules]]
decision = "allow"
tool = "get_current_time"

[[rules]]
decision = "deny"
tool = "get_current_time"
when = "args.timezone == 'Asia/Tokyo'"
"""
PROXY = f"""
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

create_proxy(StdioTransport({SERVER[0]!r}, {SERVER[1:]!r})).run(show_banner=False, log_level="ERROR")
"""
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": HELLO["clientInfo"],
}


class Client:
    def __init__(self, process, is_modern):
        self._process, self._id = process, 0
        self._meta = {"_meta": MODERN} if is_modern else {}
        if not is_modern:
            self._ask("initialize", HELLO)
            self._send({"method": "notifications/initialized"})
        self._ask("tools/list", {})

    def call(self, timezone):
        return self._ask("tools/call", {"name": "get_current_time", "arguments": {"timezone": timezone}})

    def _ask(self, method, params):
        self._id += 1
        self._send({"id": self._id, "method": method, "params": params | self._meta})
        while (reply := json.loads(self._process.stdout.readline())).get("id") != self._id:
            pass
        return reply["result"]

    def _send(self, message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()


def peer_python():
    python, uv = PEER / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, PEER], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, FASTMCP], check=True)
    return python


def gateway(folder, behavior):
    policy = Path(folder, behavior, "toolsluice.toml")
    policy.parent.mkdir()
    policy.write_text('store = "sqlite:///store.db"' + POLICY.replace("BEHAVIOR", behavior))
    return [sys.executable, "-m", "toolsluice", "serve", "--policy", policy]


def medians(commands, is_modern, calls, environment):
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
        processes = {
            name: stack.enter_context(subprocess.Popen(one, **pipes)) for name, one in commands.items()
        }
        for process in processes.values():
            stack.callback(process.terminate)
        clients = {name: Client(process, is_modern) for name, process in processes.items()}
        for name, client in clients.items():
            assert bool(client.call("Asia/Tokyo").get("isError")) == name.startswith("toolsluice"), name
        times, turns = {name: [] for name in clients}, list(clients)
        for _ in range(WARM_UP + calls):
            turns.append(turns.pop(0))
            for name in turns:
                began = time.perf_counter()
                result = clients[name].call("UTC")
                times[name].append(time.perf_counter() - began)
                assert "datetime" in result["content"][0]["text"], (name, result)
    return {name: statistics.median(took[WARM_UP:]) * 1000 for name, took in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500)
    calls, python = parser.parse_args().calls, peer_python()
    for title, is_modern in (("2026-07-28", True), ("2025-11-25", False)):
        with tempfile.TemporaryDirectory() as folder:
            commands = {
                "direct": SERVER,
                "FastMCP's bare proxy": [python, "-c", PROXY],
                "toolsluice, a read": gateway(folder, "read_only"),
                "toolsluice, a mutation (synced to disk)": gateway(folder, "mutation"),
            }
            environment = {name: value for name, value in os.environ.items() if "TOOLSLUICE_" not in name}
            took = medians(commands, is_modern, calls, environment | {"XDG_STATE_HOME": folder})
        direct = took.pop("direct")
        print(f"\nA client of {title}: {direct:.2f} ms direct. Added, and as a share of FastMCP's:")
        peer = next(iter(took.values())) - direct
        for name, millis in took.items():
            print(f"  {name:42} {millis - direct:6.2f} ms  {(millis - direct) / peer:5.2f}")


if __name__ == "__main__":
    main()
