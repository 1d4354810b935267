"""Metadata for well-known servers. A server is known by its command, never by what it says of itself."""

import os
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from toolsluice.policy.model import Server
from toolsluice.tools.tool import Tool
from toolsluice.vetting.lock import Review

# How a command starts -> the key under which a data file lists what may follow. A name that is the real
# server's in one registry is a stranger's in another.
_LAUNCHERS = {
    **dict.fromkeys(("uvx", "pipx run", "uv tool run"), "pypi"),
    **dict.fromkeys(("npx", "bunx", "pnpm dlx", "yarn dlx"), "npm"),
    "python -m": "module",
}
_QUIET = ("-y", "--yes", "-q", "--quiet")  # any other option might choose another package or registry
_VERSION = re.compile(r"(?<=.)(?:@|==)(?:latest|\d[\d.]*)$")


def identity(command: tuple[str, ...]) -> tuple[str, str]:
    """How a command finds its server, and the name of the package, module or program."""
    program = re.sub(r"^python[\d.]*$", "python", os.path.basename(command[0]))
    words = [program, *(word for word in command[1:] if word not in _QUIET)]
    for start, source in _LAUNCHERS.items():
        size = len(start.split())
        if words[:size] == start.split() and words[size:]:
            return source, _VERSION.sub("", words[size])
    return "program", program


def family(command: tuple[str, ...]) -> str | None:
    """The name of the well-known server that this command starts."""
    source, name = identity(command) if command else ("", "")
    return next((known for known, data in _files().items() if data["command"].get(source) == name), None)


def review_of(server: Server, tool: Tool) -> Review | None:
    """Only the kinds, for a tool that has gained an argument since the metadata was written."""
    if (known := family(server.command)) is None:
        return None
    entry = dict(_files()[known]["tools"].get(tool.name.removeprefix(server.prefix), {}))
    if not entry:
        return None
    arguments = tool.input_schema.get("properties", {})
    entry["kinds"] = {field: kind for field, kind in entry.get("kinds", {}).items() if field in arguments}
    is_as_read = arguments.keys() <= {*entry["kinds"], *entry.pop("others", ())}
    return msgspec.convert(entry if is_as_read else {"kinds": entry["kinds"]}, Review)


@cache
def _files() -> dict[str, dict[str, Any]]:
    files = sorted(Path(__file__).with_name("servers").glob("*.toml"))
    return {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}
