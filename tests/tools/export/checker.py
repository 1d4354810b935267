"""Says why a provider would refuse a `tools` parameter. It shares no code or table with the product.

Sources: each vendor's guide to structured outputs and function calling, the field descriptions in its SDK,
the MCP specification, and, where marked, errors of the live API that users have published.
"""

import functools
import json
import re

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

COMMON = {"type", "description", "enum", "anyOf", "$ref", "$defs", "items"}
COMMON |= {"properties", "required", "additionalProperties"}
OPENAI_KEYWORDS = COMMON | {"const", "pattern", "format", "minItems", "maxItems", "multipleOf"}
OPENAI_KEYWORDS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
ANTHROPIC_KEYWORDS = COMMON | {"const", "default", "title", "pattern", "format", "minItems"}
GEMINI_KEYWORDS = COMMON | {"title", "format", "prefixItems", "minItems", "maxItems", "minimum", "maximum"}
OPENAI_FORMATS = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]


def faults(tools, format):
    assert json.loads(json.dumps(tools, allow_nan=False)) == tools
    if format == "gemini":
        tools = [function for tool in tools for function in tool["functionDeclarations"]]
    elif format == "openai":
        tools = [{"type": tool["type"], **tool["function"]} for tool in tools]
    check, names, most = {
        "openai": (openai, r"[a-zA-Z0-9_-]{1,64}", 128),  # the count: published errors
        "openai-responses": (openai, r"[a-zA-Z0-9_-]{1,64}", None),
        "anthropic": (anthropic, r"[a-zA-Z0-9_-]{1,64}", None),
        "gemini": (gemini, r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", 512),
        "mcp": (mcp, r"[a-zA-Z0-9_.-]{1,128}", None),
    }[format]
    found = [fault for tool in tools for fault in check(tool)]
    found += ["bad name" for tool in tools if not re.fullmatch(names, tool["name"])]
    found += ["repeated name"] * (len({tool["name"] for tool in tools}) < len(tools))
    found += ["too many tools"] * (most is not None and len(tools) > most)
    return found + (list(anthropic_request(tools)) if format == "anthropic" else [])


def children(schema):
    inner = [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]
    inner += [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in schema.get(key, [])]
    return [each for each in inner if isinstance(each, dict)]


def walk(schema):
    yield schema
    for inner in [*children(schema), *schema.get("$defs", {}).values()]:
        yield from walk(inner)


def target(root, schema):
    if schema["$ref"] == "#":
        return root
    return root.get("$defs", {}).get(schema["$ref"].removeprefix("#/$defs/"))


def loops(root, schema, inside=children, above=()):
    if any(schema is each for each in above):
        return True
    further = [target(root, schema) or {}] if "$ref" in schema else inside(schema)
    return any(loops(root, each, inside, (*above, schema)) for each in further)


def types(schema):
    return [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", [])


@functools.cache
def is_json_schema(text):
    schema = json.loads(text)
    draft = validator_for(schema, Draft202012Validator)
    return draft(draft.META_SCHEMA).is_valid(schema)


def any_object(root):
    if root.get("type") != "object":
        yield "root is not an object"
    if not is_json_schema(json.dumps(root)):
        yield "not JSON Schema"


def any_function(root):
    """Published errors of the three APIs, strict or not."""
    yield from any_object(root)
    if root.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}:
        yield "union at the root"
    for schema in walk(root):
        if "array" in types(schema) and "items" not in schema:
            yield "array without items"
        if "$ref" in schema and target(root, schema) is None:
            yield "dangling reference"
        if not set(schema.get("required", [])) <= schema.get("properties", {}).keys():
            yield "required but not declared"
        try:
            re.compile(schema.get("pattern", ""))
        except re.error:
            yield "pattern does not compile"


def any_strict(root, keywords, formats):
    for schema in walk(root):
        yield from (f"keyword {key}" for key in schema.keys() - keywords)
        if not schema.keys() & {"type", "anyOf", "$ref"}:
            yield "no type"
        if "object" in types(schema) and schema.get("additionalProperties") is not False:
            yield "open object"
        if "format" in schema and schema["format"] not in formats:
            yield "format"
        if re.search(r"\(\?<?[=!]|(?<!\\)(\\\\)*\\[1-9bBk]", schema.get("pattern", "")):
            yield "pattern feature"
        if any(isinstance(option, list | dict) for option in schema.get("enum", [])):
            yield "complex enum"


def depth(schema):
    return bool({"object", "array"} & set(types(schema))) + max(map(depth, children(schema)), default=0)


def openai(tool):
    root = tool["parameters"]
    yield from any_function(root)
    if tool["type"] != "function" or not isinstance(tool.get("strict"), bool):
        yield "envelope"
    if tool.get("strict"):
        yield from any_strict(root, OPENAI_KEYWORDS, OPENAI_FORMATS)
        yield from openai_sizes(root)
        for schema in walk(root):
            if set(schema.get("required", [])) != schema.get("properties", {}).keys():
                yield "optional field"
            if "$ref" in schema and len(schema) > 1:
                yield "keyword beside a reference"
            literals = [*schema.get("properties", {}), *map(str, schema.get("enum", []))]
            if any('"' in text or "\n" in text for text in literals):  # published errors
                yield "literal"


def openai_sizes(root):
    names = [name for schema in walk(root) for name in schema.get("properties", {})]
    enums = [list(map(str, schema.get("enum", []))) for schema in walk(root)]
    if max(map(depth, [root, *root.get("$defs", {}).values()])) > 10:
        yield "too deep"
    if len(names) > 5000:
        yield "too many properties"
    if sum(map(len, enums)) > 1000:
        yield "too many enum values"
    if len("".join([*names, *root.get("$defs", {}), *map("".join, enums)])) > 120_000:
        yield "too many characters"
    if any(len(enum) > 250 and len("".join(enum)) > 15_000 for enum in enums):
        yield "enum too long"


def anthropic(tool):
    root = tool["input_schema"]
    yield from any_function(root)
    if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in root.get("properties", {})):
        yield "property key"  # published errors
    if tool.get("strict"):
        yield from any_strict(root, ANTHROPIC_KEYWORDS, [*OPENAI_FORMATS, "uri"])
        if loops(root, root):
            yield "recursive"
        for schema in walk(root):
            if schema.get("minItems", 0) > 1:
                yield "minItems"
            if "anyOf" in schema and schema.keys() - {"anyOf", "description", "title", "default"}:
                yield "keyword beside anyOf"
            if re.search(r"\{\d*,?\d{3,}\}", schema.get("pattern", "")):
                yield "large range"


def anthropic_request(tools):
    strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
    schemas = [schema for root in strict for schema in walk(root)]
    if len(strict) > 20:
        yield "too many strict tools"
    if sum(len(s.get("properties", {}).keys() - s.get("required", [])) for s in schemas) > 24:
        yield "too many optional parameters"
    if sum("anyOf" in s or isinstance(s.get("type"), list) for s in schemas) > 16:
        yield "too many unions"


def required_children(schema):
    kept = {
        key: field for key, field in schema.get("properties", {}).items() if key in schema.get("required", [])
    }
    return children({**schema, "properties": kept})


def gemini(function):
    root = function["parametersJsonSchema"]
    yield from any_function(root)
    if not function.get("description"):
        yield "no description"
    for schema in walk(root):
        yield from (f"keyword {key}" for key in schema.keys() - GEMINI_KEYWORDS)
        if "$ref" in schema and any(not key.startswith("$") for key in schema):
            yield "keyword beside a reference"
        if any(type(option) not in (str, int, float) for option in schema.get("enum", [])):
            yield "enum of other than strings and numbers"
        if any(
            loops(root, schema.get("properties", {}).get(key, {}), required_children)
            for key in schema.get("required", [])
        ):
            yield "required cycle"


def mcp(tool):
    yield from any_object(tool["inputSchema"])
    if "outputSchema" in tool:
        yield from any_object(tool["outputSchema"])
    for key, value in tool.get("annotations", {}).items():
        hints = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
        if type(value) is not {"title": str, **dict.fromkeys(hints, bool)}.get(key):
            yield "annotation"
