"""The reference servers, behind the tables that docs/gateway.md gives for them."""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import MCPError

from tests.gateway.place import approval_id, text
from tests.services import program

pytestmark = pytest.mark.anyio

MANUAL = (Path(__file__).parents[2] / "docs" / "gateway.md").read_text()
GIT_SERVER = [sys.executable, "-m", "mcp_server_git"]
SECRET = "the cellar door"  # no detector knows it, so only the rule can keep it back


def documented(name, command):
    table = re.search(rf"```toml\n(\[servers\.{name}\].*?)```", MANUAL, re.DOTALL)[1]
    return re.sub(r"command = .*", lambda _: f"command = {json.dumps(command)}", table)


@pytest.fixture
def git(place):
    def run(*words):
        done = subprocess.run(["git", *words], cwd=place.folder, check=True, capture_output=True, text=True)
        return done.stdout

    run("init", "-q")
    run("config", "user.name", "Test")
    run("config", "user.email", "test@example.com")
    run("commit", "-q", "--allow-empty", "-m", "first")
    (place.folder / "notes.txt").write_text("hello\n")
    run("add", "notes.txt")
    return run


@pytest.fixture
def files(place):
    (place.folder / "app").mkdir()
    for name in (".env", "app/.env"):
        (place.folder / name).write_text(f"PLACE={SECRET}\n")
    (place.folder / "innocent.txt").symlink_to(".env")
    (place.folder / "notes.txt").write_text("hello\n")
    return [program("mcp-server-filesystem"), "."]


async def test_git_status_runs_a_commit_waits_and_a_reset_is_not_there(place, git, mode):
    place.write(documented("git", GIT_SERVER), '[agents.dev]\ntools = ["git_status", "git_commit"]')
    commit = {"repo_path": str(place.folder), "message": "second"}
    async with place.client(mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["git_status", "git_commit"]
        assert "new file:   notes.txt" in text(await client.call_tool("git_status", {"repo_path": "."}))

        with pytest.raises(MCPError) as raised:
            await client.call_tool("git_reset", {"repo_path": "."})
        assert raised.value.code == -32602
        assert git("diff", "--cached", "--name-only") == "notes.txt\n"

        id = approval_id(await client.call_tool("git_commit", commit))
        assert approval_id(await client.call_tool("git_commit", commit)) == id
        assert git("log", "--format=%s") == "first\n"

        place.answer("approve", id)
        assert not (await client.call_tool("git_commit", commit)).is_error
        git("add", "toolsluice.toml")
        assert approval_id(await client.call_tool("git_commit", commit)) != id
    assert git("log", "--format=%s") == "second\nfirst\n"


async def test_git_behind_a_bare_command_needs_no_policy_and_outlives_the_connection(place, git):
    commit = {"repo_path": ".", "message": "second"}
    async with place.client("--", *GIT_SERVER) as client:
        id = approval_id(await client.call_tool("git_commit", commit))
    place.answer("approve", id)
    async with place.client("--", *GIT_SERVER, mode="legacy") as client:
        assert not (await client.call_tool("git_commit", commit)).is_error
    assert git("log", "--format=%s") == "second\nfirst\n"


async def test_git_does_not_stage_a_file_that_may_not_be_read(place, git):
    (place.folder / ".env").write_text(SECRET)
    rules = '[[rules]]\ndecision = "deny"\nread = ".env"\n[[rules]]\ndecision = "allow"\ntool = "git_add"'
    place.write(documented("git", GIT_SERVER), rules)
    async with place.client() as client:
        for names, refused in (([".env"], True), (["."], True), (["toolsluice.toml"], False)):
            assert (await client.call_tool("git_add", {"repo_path": ".", "files": names})).is_error == refused
    assert git("diff", "--cached", "--name-only") == "notes.txt\ntoolsluice.toml\n"
    assert "warning" not in place.log


async def test_one_read_rule_holds_for_every_file_tool_even_with_all_of_them_allowed(place, files, mode):
    place.write(documented("files", files), '[[rules]]\ndecision = "allow"\ntool = "*"')
    edit = {"edits": [{"oldText": "PLACE", "newText": "SPOT"}], "dryRun": True}
    async with place.client(mode=mode) as client:
        for path in (".env", str(place.folder / ".env"), "app/../.env", "app/.env", "innocent.txt"):
            for tool in ("read_file", "read_text_file", "read_media_file"):
                assert "policy denied" in text(await client.call_tool(tool, {"path": path}))
            both = await client.call_tool("read_multiple_files", {"paths": ["notes.txt", path]})
            assert "policy denied" in text(both)
            assert "policy denied" in text(await client.call_tool("edit_file", {"path": path, **edit}))
            moved = await client.call_tool("move_file", {"source": path, "destination": "x.txt"})
            assert "policy denied" in text(moved)
        assert approval_id(await client.call_tool("move_file", {"source": "app", "destination": "moved"}))

        # A server might tidy these into the file's name. It gets the path that was judged instead.
        for path in (" .env", '".env"', f"file://{place.folder}/.env"):
            assert SECRET not in (await client.call_tool("read_file", {"path": path})).model_dump_json()

        assert "hello" in text(await client.call_tool("read_text_file", {"path": "notes.txt"}))
        for tool in ("list_directory", "directory_tree"):
            assert "notes.txt" in text(await client.call_tool(tool, {"path": "."}))
        await client.call_tool("move_file", {"source": "notes.txt", "destination": "kept.txt"})
    assert (place.folder / "kept.txt").read_text() == "hello\n"
    assert (
        (place.folder / ".env").read_text() == (place.folder / "app/.env").read_text() == f"PLACE={SECRET}\n"
    )
    assert "warning" not in place.log


async def test_an_image_from_the_file_server_arrives_whole(place, files, mode):
    picture = bytes(range(256)) * 4096
    (place.folder / "photo.png").write_bytes(picture)
    place.write(documented("files", files))
    async with place.client(mode=mode) as client:
        [image] = (await client.call_tool("read_media_file", {"path": "photo.png"})).content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", picture)


def test_forgotten_kinds_are_reported_with_lines_that_end_the_warnings(place, files):
    files = ["env", *files]  # not recognised, so it gets no shipped kinds
    policy = [f"[servers.files]\ncommand = {json.dumps(files)}\ntrust_hints = true"]
    policy.append('[[rules]]\ndecision = "deny"\nread = ".env"')
    place.write(*policy)
    advice = dict(re.findall(r"warning: .* under (\[tools\.\w+\]): (.*)", place.run("serve").stderr))
    assert advice["[tools.read_multiple_files]"] == 'kinds = { paths = "read_path" }'
    assert advice["[tools.move_file]"] == 'kinds = { source = "write_path", destination = "write_path" }'
    assert len(advice) == 13

    place.write(*policy, *(f"{table}\n{line}" for table, line in advice.items()))
    done = place.run("serve")
    assert (done.returncode, "warning" in done.stderr) == (0, False)
