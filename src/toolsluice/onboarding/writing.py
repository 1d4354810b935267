"""The text of a first policy."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from toolsluice.onboarding.clients import short
from toolsluice.onboarding.rules import Rules
from toolsluice.onboarding.survey import Move
from toolsluice.output.visible import visible
from toolsluice.policy.importers.draft import quoted
from toolsluice.policy.model import Server

_HEAD = """\
# A tool asks before it runs, until a review or a rule says otherwise: see `toolsluice tools review`.
# Each ${VARIABLE} comes from the client that starts the gateway. Commands are copied as they are.
"""
_NO_SERVERS = """
# [servers.git]
# command = ["uvx", "mcp-server-git"]
"""
_NO_RULES = """
# [[rules]]
# decision = "deny"
# read = [".env", "~/.ssh/**"]
"""


def policy_text(moves: Sequence[Move], rules: Rules, project: str) -> str:
    servers = {move.server.name: move.server for move in moves}
    tables = ""
    for server in servers.values():
        origins = dict.fromkeys(str(move.config) for move in moves if move.server is server)
        tables += f"\n# From {visible(' and '.join(origins))}\n{table(server, project)}"
    if not rules.files:
        return _HEAD + (tables or _NO_SERVERS) + _NO_RULES
    imported = rules.finish(visible(", ".join(map(short, rules.files)))).toml
    top, preset, rest = imported.partition('\npreset = "coding"\n')
    return f"{_HEAD}\n{top}{preset}{tables or _NO_SERVERS}{rest}"


def table(server: Server, project: str) -> str:
    return "".join(f"{line}\n" for line in _lines(server, project))


def _lines(server: Server, project: str) -> Iterator[str]:
    yield f"[servers.{server.name}]"
    yield (
        f"url = {quoted(server.url)}"
        if server.url
        else f"command = [{', '.join(map(quoted, server.command))}]"
    )
    if server.cwd and server.cwd != project:
        is_inside = server.cwd.startswith(f"{project}/")
        yield f"cwd = {quoted(os.path.relpath(server.cwd, project) if is_inside else server.cwd)}"
    if server.prefix:
        yield f"prefix = {quoted(server.prefix)}  # another server here has the same tools"
    yield from _pairs("env", server.env)
    yield from _pairs("headers", server.headers)


def _pairs(key: str, values: Mapping[str, str]) -> Iterator[str]:
    for name, value in values.items():
        yield f"{key}.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else quoted(name)} = {quoted(value)}"
