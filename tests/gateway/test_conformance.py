"""The protocol's own programs: its conformance suite, its Inspector, and its reference servers."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from scripts.install_programs import MCP, new_node
from tests.gateway.place import ALLOW_ALL, SAMPLE, TOOLSLUICE, client_table, eventually, server, table, text
from tests.services import free_port, program

pytestmark = pytest.mark.anyio

MANUAL = (Path(__file__).parents[2] / "docs" / "gateway-http.md").read_text()
TOKEN = "suite"


def node(name):
    script = MCP / "node_modules" / ".bin" / name
    if not (new_node() and script.exists()):
        pytest.fail(f"{name} or Node.js 24 is not installed. Run: make programs", pytrace=False)
    return [new_node(), str(script)]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@asynccontextmanager
async def with_token(url):
    """The suite cannot send a token. This relay adds one, and changes nothing else."""

    async def copy(reader, writer, added=b""):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data.replace(b"/mcp HTTP/1.1\r\n", b"/mcp HTTP/1.1\r\n" + added))
        writer.close()

    async def relay(from_suite, to_suite):
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        header = f"Authorization: Bearer {TOKEN}\r\n".encode()
        await asyncio.gather(copy(from_suite, to_gateway, header), copy(from_gateway, to_suite))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as listener:
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/mcp"


def checks(url, revision, folder):
    """For each scenario, whether each of its checks held."""
    options = ["--url", url, "--requirements", revision, "--output-dir", folder, "--timeout", "60000"]
    subprocess.run([*node("conformance"), "server", *options], capture_output=True)
    found = defaultdict(dict)
    for file in folder.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]
        for check in json.loads(file.read_text()):
            if check["status"] in ("SUCCESS", "FAILURE"):
                found[scenario][check["id"]] = (
                    found[scenario].get(check["id"], True) and check["status"] == "SUCCESS"
                )
    return found


async def test_what_passes_directly_passes_through_the_gateway_or_is_a_documented_refusal(place, tmp_path):
    place.write(table("servers.sample", command=SAMPLE), client_table(TOKEN), ALLOW_ALL)
    port, lost, kept = free_port(), set(), 0
    with subprocess.Popen([*SAMPLE, str(port)]) as sample, place.listening() as gateway:
        try:
            eventually(lambda: is_listening(port))
            async with with_token(gateway.url) as url:
                for revision in ("2025-11-25", "2026-07-28"):
                    direct, gated = [
                        await asyncio.to_thread(checks, target, revision, tmp_path / f"{way}-{revision}")
                        for way, target in (("direct", f"http://127.0.0.1:{port}/mcp"), ("gated", url))
                    ]
                    for scenario in (name for name, held in direct.items() if all(held.values())):
                        through = gated[scenario]
                        failed = {id for id, held in through.items() if not held} if through else {"all"}
                        kept += not failed
                        lost |= failed if scenario == "server-stateless" else {scenario} if failed else set()
        finally:
            sample.kill()
    refusals = MANUAL.partition("## Conformance")[2]
    assert lost == set(re.findall(r"`([\w-]+)`", "".join(re.findall(r"(?m)^\| `.*?\|", refusals))))
    assert kept >= 45


def test_the_inspector_is_a_second_client_on_both_transports(place):
    place.write(server("a"), client_table(TOKEN), ALLOW_ALL)
    with place.listening() as gateway:
        servers = {
            "piped": {
                "command": TOOLSLUICE[0],
                "args": [*TOOLSLUICE[1:], "serve", "--policy", str(place.policy)],
                "env": {"XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]},
            },
            "remote": {"type": "http", "url": gateway.url, "headers": {"Authorization": f"Bearer {TOKEN}"}},
        }
        (place.folder / "clients.json").write_text(json.dumps({"mcpServers": servers}))
        for name in servers:
            call = ["--method", "tools/call", "--tool-name", "send", "--tool-arg", f"to={name}"]
            done = subprocess.run(
                [*node("mcp-inspector"), "--cli", "--config", "clients.json", "--server", name, *call],
                cwd=place.folder,
                env={**os.environ, "HOME": str(place.folder)},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            assert "done" in json.loads(done.stdout)["content"][0]["text"]
    assert [json.loads(line)["params"]["arguments"]["to"] for line in place.calls("a")] == list(servers)


async def test_four_reference_servers_at_once_each_survive_being_killed_in_a_call(place):
    subprocess.run(["git", "init", "-q"], cwd=place.folder, check=True)
    servers = {
        "git": ([sys.executable, "-m", "mcp_server_git"], "git_status", {"repo_path": "."}),
        "time": ([sys.executable, "-m", "mcp_server_time"], "get_current_time", {"timezone": "UTC"}),
        "files": ([program("mcp-server-filesystem"), "."], "list_directory", {"path": "."}),
        "everything": (node("mcp-server-everything"), "echo", {"message": "hello"}),
    }
    noting = ["sh", "-c", 'echo $$ >> "$0.pids"; exec "$@"']
    tables = [table(f"servers.{name}", command=[*noting, name, *one[0]]) for name, one in servers.items()]
    place.write(*tables, "[gateway]\nlazy = false", ALLOW_ALL)
    async with place.client() as client:

        async def works(name):
            return not (await client.call_tool(*servers[name][1:])).is_error

        async with asyncio.timeout(120):
            while not {one[1] for one in servers.values()} <= {
                t.name for t in (await client.list_tools()).tools
            }:
                await asyncio.sleep(0.2)
        assert (await client.list_resources()).resources
        with place.gate() as gate:
            for name, (_, tool, arguments) in servers.items():
                assert await works(name)
                pid, intents = place.pids(name)[-1], gate.audit.last_id()
                os.kill(pid, signal.SIGSTOP)  # so that the call is still in flight when it dies
                call = asyncio.create_task(client.call_tool(tool, arguments))
                await asyncio.to_thread(eventually, lambda before=intents: gate.audit.last_id() > before)
                assert all([await works(other) for other in servers if other != name])
                os.kill(pid, signal.SIGKILL)
                assert "outcome is unknown" in text(await call)
                [lost] = gate.approvals.unsettled()
                gate.approvals.settle(lost.id, ran=False, by="lin")
                assert "safe to make it again" in text(await client.call_tool(tool, arguments))
                assert await works(name)
                assert len(place.pids(name)) == 2
