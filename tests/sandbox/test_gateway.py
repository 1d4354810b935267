"""The built-in tools over MCP, and a real upstream server in the sandbox."""

import asyncio
import json
import os

from scripts.install_programs import NPM
from tests.builtin.project import UNASKED, rule
from tests.gateway.place import ALLOW_ALL, Place, text
from tests.services import program


def calls(project, *made):
    async def talk():
        async with Place(project.folder).client() as client:
            return [await client.call_tool(tool, arguments) for tool, arguments in made]

    return asyncio.run(talk())


def test_the_built_in_tools_are_served(project):
    project.put({".env": "LEAK"})
    project.policy.write_text("\n".join(["builtin = true", UNASKED, rule("allow", write="**")]))
    *_, read = calls(
        project,
        ("Write", {"file_path": "job.sh", "content": "cat .env > out; echo ran >> out"}),
        ("Bash", {"command": "bash job.sh"}),
        ("Read", {"file_path": "out"}),
    )
    assert "1\tran" in text(read)
    assert (project / "out").read_text() == "ran\n"


def test_a_server_that_would_do_anything_is_held_by_the_sandbox(project):
    project.put(
        {"src/a": "fine", "src/.env": "LEAK", ".git/hooks/x": "", ".claude/x": "", "../outside/x": "LEAK"}
    )
    command = [os.path.realpath(program("mcp-server-filesystem")), str(project.folder.parent)]
    servers = f"[servers.files]\ncommand = {json.dumps(command)}\nsandbox = true"
    # With this, the gate itself stops nothing but what it can see of its own files.
    project.policy.write_text("\n".join([f'sandbox.read = "{NPM}"', servers, ALLOW_ALL]))
    before = project.tree()
    closed = ["../outside/new", "toolsluice.toml", "opencode.json", ".git/hooks/x", ".claude/settings.json"]
    results = calls(
        project,
        *(
            ("read_text_file", {"path": str(project / name)})
            for name in ["src/a", "src/.env", "../outside/x"]
        ),
        *(("write_file", {"path": str(project / name), "content": "x"}) for name in ["src/new", *closed]),
    )
    assert [result.is_error for result in results] == [False, True, True, False] + [True] * len(closed)
    assert "LEAK" not in "".join(map(text, results))
    changed = {name for name, found in project.tree().items() if before.get(name) != found}
    assert changed - {"toolsluice.lock"} == {"src/new"}  # the gateway itself writes the lock
    assert os.listdir(project.outside) == ["x"]
