"""Requests as people put them: to a shop's tools, to Chinese ones, and to real MCP servers'."""

import json
import sys

import pytest

from tests.routing.catalogues import check, data, gate_with, requests_of, tools_of
from tests.services import program
from toolsluice.gateway import upstream_tools
from toolsluice.policy.load import load_policy


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "all high"])
@pytest.mark.parametrize(("catalogue", "case"), [*requests_of("shop"), *requests_of("chinese")])
def test_a_request_finds_its_tools_and_no_risky_others(catalogue, case, declared):
    check(gate_with(tools_of(catalogue, declared=declared)).session(), case)


@pytest.fixture(scope="module", params=["true", "false"], ids=["hints trusted", "all high"])
def served(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    commands = {
        "git": [sys.executable, "-m", "mcp_server_git"],
        "filesystem": [program("mcp-server-filesystem"), str(folder)],
    }
    tables = (
        f"[servers.{name}]\ncommand = {json.dumps(command)}\ntrust_hints = {request.param}\n"
        for name, command in commands.items()
    )
    (folder / "toolsluice.toml").write_text("".join(tables))
    return gate_with(upstream_tools(load_policy(folder / "toolsluice.toml")))


@pytest.mark.parametrize("case", data("servers")["requests"], ids=lambda case: case["say"])
def test_real_servers_tools_are_found(served, case):
    check(served.session(), case)


def test_a_servers_name_finds_its_tools(served):
    assert {tool.owner for tool in served.session().search("filesystem")} == {"filesystem"}
