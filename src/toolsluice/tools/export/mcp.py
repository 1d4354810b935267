"""A tool as an entry of MCP's `tools/list`."""

import re

import jsonschema_rs

from toolsluice.tools.dialect import Schema, subschemas
from toolsluice.tools.export.declarations import declaration, per_tool
from toolsluice.tools.export.subsets import LOOSE
from toolsluice.tools.export.wording import tool_description
from toolsluice.tools.tool import Tool
from toolsluice.values import Json

_DRAFTS = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?")
_PASSED_ON = {"title": str, "destructiveHint": bool, "openWorldHint": bool}


@per_tool
def mcp_entry(tool: Tool) -> tuple[dict[str, Json], tuple[str, ...]]:
    notes: tuple[str, ...] = ()
    description, schema = tool_description(tool), {**tool.input_schema, "type": "object"}
    if not _is_standard(schema):
        description, schema, notes, _ = declaration(tool, LOOSE)
    entry = {"name": tool.name, "description": description, "inputSchema": schema}
    if (output := tool.output_schema) and output.get("type") == "object":
        # A client refuses a result that does not fit the schema as the client reads it.
        if tool.hidden_output:
            notes += ("no output schema, because masked fields might not fit it.",)
        elif not _is_standard(output):
            notes += ("no output schema, because it is not standard JSON Schema.",)
        else:
            entry["outputSchema"] = output
    return {**entry, "annotations": _annotations(tool)}, notes


def _is_standard(schema: Schema) -> bool:
    """Whether a client that knows only the schema's own draft reads it as the gate does."""
    if "$schema" in schema and not _DRAFTS.fullmatch(str(schema["$schema"])):
        return False
    return not any(s.get("nullable") is True for s in subschemas(schema)) and jsonschema_rs.meta.is_valid(
        schema
    )


def _annotations(tool: Tool) -> dict[str, Json]:
    """The gate's own view of a tool overrules what its upstream says of it."""
    hints = {key: tool.hints[key] for key, kind in _PASSED_ON.items() if type(tool.hints.get(key)) is kind}
    read_only = tool.behavior == "read_only"
    destructive = not read_only and ("delete" in tool.tags or hints.get("destructiveHint", True))
    if "network" in tool.tags or {"url", "recipient"} & set(tool.kinds.values()):
        hints["openWorldHint"] = True
    return hints | {
        "readOnlyHint": read_only,
        "destructiveHint": destructive,
        "idempotentHint": tool.behavior != "mutation",
    }
