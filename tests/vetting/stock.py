"""Tools to vet: as `Tool`s, and behind a server."""

import json
import sys
from pathlib import Path

from toolsluice import Tool

LISTED = [sys.executable, "-S", str(Path(__file__).with_name("listed_server.py"))]


def made(name, description="Look up one order by its number.", /, **properties):
    return Tool.from_schema(
        name, description, {"type": "object", "properties": properties}, lambda **_: "done"
    )


def entry(name, description="Look up one order by its number.", /, **properties):
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema}


def listing(folder, name, *entries):
    """The command of a server that has these tools."""
    (folder / f"{name}.json").write_text(json.dumps(entries))
    return [*LISTED, str(folder / f"{name}.json")]


def table(name, command):
    return f"[servers.{name}]\ncommand = {json.dumps(command)}\n"
