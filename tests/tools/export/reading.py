"""Reads an export as a model would."""

from jsonschema import Draft202012Validator

from tests.tools.export.checker import target
from toolsluice.tools.tool import Tool


def make(schema, name="t", description="Does it.", **metadata):
    return Tool.from_schema(name, description, schema, lambda **arguments: None, **metadata)


def function(tools, format):
    """The first tool, without its envelope."""
    return tools[0]["functionDeclarations"][0] if format == "gemini" else tools[0].get("function", tools[0])


def parameters(tools, format):
    """The first tool's name and schema, and whether the model must send every field."""
    entry = function(tools, format)
    (key,) = entry.keys() & {"parameters", "input_schema", "parametersJsonSchema", "inputSchema"}
    return entry["name"], entry[key], key == "parameters" and entry["strict"]


def filled(root, value, schema=None):
    """The value with null for each field that it leaves out."""
    schema = root if schema is None else schema
    if "$ref" in schema:
        return filled(root, value, target(root, schema))
    for branch in schema.get("anyOf", []):
        full = filled(root, value, branch)
        if Draft202012Validator({**branch, "$defs": root.get("$defs", {})}).is_valid(full):
            return full
    if isinstance(value, list) and "items" in schema:
        return [filled(root, item, schema["items"]) for item in value]
    if isinstance(value, dict) and "properties" in schema:
        fields = schema["properties"]
        return dict.fromkeys(fields) | {k: filled(root, v, fields.get(k, {})) for k, v in value.items()}
    return value
