"""The `tools` parameter of each provider's API."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from toolsluice.errors import GateError
from toolsluice.tools.binding import plain_copy
from toolsluice.tools.export import subsets
from toolsluice.tools.export.declarations import declaration, per_tool
from toolsluice.tools.export.mcp import mcp_entry
from toolsluice.tools.export.names import aliases
from toolsluice.tools.tool import Tool
from toolsluice.values import Json

_Entries = Iterator[tuple[dict[str, Json], Sequence[str]]]  # each with its notes

_for_openai = per_tool(lambda tool: declaration(tool, subsets.OPENAI_STRICT, subsets.LOOSE))
_for_anthropic = per_tool(lambda tool: declaration(tool, subsets.ANTHROPIC_STRICT, subsets.ANTHROPIC_LOOSE))
_for_anthropic_past_budget = per_tool(lambda tool: declaration(tool, subsets.ANTHROPIC_LOOSE))
_for_gemini = per_tool(lambda tool: declaration(tool, subsets.GEMINI))


def declare(tools: Sequence[Tool], format: str) -> tuple[list[dict[str, Json]], tuple[str, ...]]:
    for name, count in Counter(tool.name for tool in tools).most_common(1):
        if count > 1:
            raise GateError(f"{count} of the tools to export are named {name!r}. Rename all but one.")
    entries, notes = [], []
    for tool, (entry, remarks) in zip(tools, _WRITERS[format](tools), strict=True):
        entries.append(plain_copy(entry))  # also turns a Decimal, which no SDK can send, into a float
        notes += [f"{tool.name}: {remark}" for remark in remarks]
    return [{"functionDeclarations": entries}] if entries and format == "gemini" else entries, tuple(notes)


def _named(tools: Sequence[Tool]) -> Iterator[tuple[str, Tool]]:
    return zip(aliases(tool.name for tool in tools).values(), tools, strict=True)


def _functions(tools: Sequence[Tool]) -> _Entries:
    for name, tool in _named(tools):
        description, schema, notes, cost = _for_openai(tool)
        yield {"name": name, "description": description, "parameters": schema, "strict": bool(cost)}, notes


def _anthropic(tools: Sequence[Tool]) -> _Entries:
    left = Counter(subsets.ANTHROPIC_BUDGET)
    for name, tool in _named(tools):
        description, schema, notes, cost = _for_anthropic(tool)
        if cost and (spent := next((what for what in left if cost[what] > left[what]), None)):
            description, schema, notes, cost = _for_anthropic_past_budget(tool)
            most = subsets.ANTHROPIC_BUDGET[spent]
            notes = (f"not strict, because it does not fit the request's budget of {most} {spent}.", *notes)
        entry: dict[str, Json] = {"name": name, "description": description, "input_schema": schema}
        if cost:
            left.subtract({what: cost[what] for what in left})
            entry["strict"] = True
        yield entry, notes


def _gemini(tools: Sequence[Tool]) -> _Entries:
    for name, tool in _named(tools):
        description, schema, notes, _ = _for_gemini(tool)
        # The API reference lists the description as required.
        yield {"name": name, "description": description or tool.name, "parametersJsonSchema": schema}, notes


_WRITERS: dict[str, Callable[[Sequence[Tool]], _Entries]] = {
    "openai": lambda tools: (({"type": "function", "function": f}, notes) for f, notes in _functions(tools)),
    "openai-responses": lambda tools: (({"type": "function", **f}, notes) for f, notes in _functions(tools)),
    "anthropic": _anthropic,
    "gemini": _gemini,
    "mcp": lambda tools: map(mcp_entry, tools),
}
