"""Shell, file and fetch tools that the gate runs itself, under the names that coding hosts use."""

from collections.abc import Iterable

from toolsluice.tools.tool import Tool

__all__ = ["coding_tools"]


def coding_tools() -> list[Tool]:
    """`Bash`, `Read`, `Write`, `Edit`, `Glob`, `Grep`, `LS` and `WebFetch`, for `Gate(...)`."""
    from toolsluice.builtin import fetch, reading, shell, writing

    tools = (shell.bash, reading.read, writing.write, writing.edit, reading.glob, reading.grep, reading.ls)
    return [tool.replace() for tool in (*tools, fetch.fetch)]  # copies, so that each gate has its own checks


def with_coding_tools(tools: Iterable[Tool]) -> list[Tool]:
    """These tools, and the built-in ones whose names they leave free."""
    own = list(tools)
    taken = {tool.name for tool in own if isinstance(tool, Tool)}
    return [*own, *(tool for tool in coding_tools() if tool.name not in taken)]
