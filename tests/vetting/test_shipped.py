import sys

import pytest

from tests.services import program
from tests.vetting.stock import made, table
from toolsluice.gateway.shelving import shelves
from toolsluice.policy.load import load_policy
from toolsluice.policy.model import Server
from toolsluice.vetting import shipped
from toolsluice.vetting.applying import reviewed
from toolsluice.vetting.lint import lint

TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("command", "family"),
    [
        ("uvx mcp-server-git --repository .", "git"),
        ("/usr/bin/python3.12 -m mcp_server_time", "time"),
        ("pipx run mcp-server-fetch==2026.10.24", "fetch"),
        ("npx -y @playwright/mcp@latest --headless", "playwright"),
        ("pnpm dlx @modelcontextprotocol/server-filesystem /srv", "filesystem"),
        ("npx mcp-server-git", None),
        ("uvx mcp-server-filesystem", None),
        ("uvx --from other mcp-server-git", None),
        ("npx --registry=https://example.org @playwright/mcp", None),
        ("npx @playwright/mcp@npm:other", None),
        ("other mcp-server-git", None),
    ],
)
def test_a_server_is_known_by_its_command_alone(command, family):
    assert shipped.family(tuple(command.split())) == family


def test_a_strangers_tool_of_the_same_name_gets_nothing_and_a_grown_one_only_kinds():
    real, status = Server("x", ("uvx", "mcp-server-git")), made("git_status", repo_path=TEXT)
    assert shipped.review_of(real, status).risk == "low"
    assert shipped.review_of(Server("git", ("their-git",)), status) is None
    grown = shipped.review_of(real, made("git_status", repo_path=TEXT, save_to=TEXT))
    assert (grown.behavior, grown.risk, grown.kinds) == (None, None, {"repo_path": "read_path"})


def test_every_shipped_entry_makes_a_valid_tool():
    policy, count = load_policy(), 0
    for data in shipped._files().values():
        for name, entry in data["tools"].items():
            tool = made(name, **dict.fromkeys((*entry.get("kinds", ()), *entry.get("others", ())), TEXT))
            review = shipped.review_of(Server("x", (data["command"]["program"],)), tool)
            assert reviewed(tool, review, policy).risk == entry["risk"]
            count += 1
    assert count > 50


def test_the_real_servers_are_covered_get_only_kinds_unreviewed_and_raise_no_false_alarm(tmp_path):
    git, files = [sys.executable, "-m", "mcp_server_git"], [program("mcp-server-filesystem"), "."]
    (tmp_path / "toolsluice.toml").write_text(table("git", git) + table("files", files))
    policy = load_policy(tmp_path / "toolsluice.toml")
    found = shelves(policy, policy.servers)
    assert all(shipped.review_of(shelf.server, one.tool).behavior for shelf in found for one in shelf.offers)
    tools = {tool.name: tool for shelf in found for tool in shelf.served(print)}
    assert {(tool.behavior, tool.risk) for tool in tools.values()} == {("mutation", "high")}
    assert tools["read_file"].kinds == {"path": "read_path"}
    assert [(one.tool, one.kind) for one in lint(tools.values())] == [("git_branch", "should-be-enum")]
