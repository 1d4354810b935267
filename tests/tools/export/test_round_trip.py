"""Random schemas: what a strict model can send is accepted, and what is accepted can be sent."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from tests.tools.export.checker import faults, target
from tests.tools.export.reading import filled, function, make, parameters
from toolsluice.errors import Refusal
from toolsluice.tools.export import FORMATS, export
from toolsluice.tools.limits import Limits

SCALARS = {
    "string": ["", "x", "{}"],
    "integer": [0, 7],
    "number": [1.5, 2],
    "boolean": [True],
    "null": [None],
}
NAMES = ["a", "b", "c", "items", "$ref"]


def some_object(rng, depth, names=NAMES):
    fields = {name: some_schema(rng, depth - 1) for name in rng.sample(names, rng.randint(1, 3))}
    # A reference is never required, so that every schema has a finite value.
    required = [name for name in fields if "#" not in json.dumps(fields[name]) and rng.random() < 0.5]
    return {"type": "object", "properties": fields, "required": required}


def some_tagged(rng, depth, tag):
    branch = some_object(rng, depth)
    branch["properties"]["kind"] = {"const": tag}
    branch["required"].append("kind")
    return branch


def some_schema(rng, depth):
    """Only structure, which a strict schema keeps; no rule that would move into a description."""
    makers = [
        lambda: {"type": rng.choice(["string", "integer", "number", "boolean"])},
        lambda: {"enum": rng.sample(["on", "off", 1, 2.5, True], 2)},
        lambda: {"const": rng.choice(["on", 3])},
        lambda: {"type": rng.sample(list(SCALARS), 2), "default": None},
        lambda: (
            {"$ref": "#/$defs/shared", "description": "Shared."} if rng.random() < 0.3 else {"type": "string"}
        ),
        lambda: {"type": "array", "items": some_schema(rng, depth - 1)},
        lambda: some_object(rng, depth),
        lambda: {"anyOf": [some_schema(rng, depth - 1), some_schema(rng, depth - 1)]},
        lambda: {"anyOf": [some_object(rng, depth), some_object(rng, depth)]},
        lambda: {"oneOf": [some_tagged(rng, depth, "cat"), some_tagged(rng, depth, "dog")]},
        lambda: {
            "allOf": [some_object(rng, depth, ["a", "b", "c"]), some_object(rng, depth, ["x", "y", "z"])]
        },
    ]
    return rng.choice(makers if depth > 0 else makers[:5])()


def some_value(rng, root, schema, depth=0):
    if "$ref" in schema:
        return some_value(rng, root, target(root, schema), depth)
    if "anyOf" in schema:
        ends = [branch for branch in schema["anyOf"] if depth > 4 and branch.get("type") == "null"]
        return some_value(rng, root, rng.choice(ends or schema["anyOf"]), depth)
    if "oneOf" in schema:
        return some_value(rng, root, rng.choice(schema["oneOf"]), depth)
    if "allOf" in schema:
        return {k: v for part in schema["allOf"] for k, v in some_value(rng, root, part, depth).items()}
    if schema.keys() & {"enum", "const"}:
        return rng.choice(schema.get("enum") or [schema["const"]])
    kind = schema["type"] if isinstance(schema["type"], str) else rng.choice(schema["type"])
    if kind == "array":
        return [some_value(rng, root, schema["items"], depth + 1) for _ in range(rng.randint(0, 2))]
    if kind == "object":
        names = [n for n in schema["properties"] if n in schema["required"] or rng.random() < 0.7 - depth / 8]
        return {name: some_value(rng, root, schema["properties"][name], depth + 1) for name in names}
    return rng.choice(SCALARS[kind])


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


@pytest.fixture(scope="module")
def tools():
    rngs = map(random.Random, range(400))
    return [
        make({**some_object(rng, 3, NAMES[:4]), "$defs": {"shared": some_object(rng, 1)}}) for rng in rngs
    ]


@pytest.mark.parametrize("format", ["openai", "anthropic"])
def test_whatever_a_strict_model_can_send_is_accepted_unchanged_but_for_nulls(tools, format):
    rng, strict = random.Random(0), 0
    for tool in tools:
        exported = export([tool], format).tools
        if function(exported, format).get("strict"):
            strict += 1
            _, schema, _ = parameters(exported, format)
            for _ in range(10):
                sent = some_value(rng, schema, schema)
                assert Draft202012Validator(schema).is_valid(sent)
                try:
                    arguments = tool.validate(json.dumps(sent), Limits()).arguments
                except Refusal as refusal:
                    pytest.fail(f"{json.dumps(tool.input_schema)}\n{json.dumps(sent)}\n{refusal}")
                assert without_nulls(arguments) == without_nulls(sent)
    assert strict > len(tools) / 3


@pytest.mark.parametrize("format", FORMATS)
def test_whatever_the_tool_takes_can_be_sent_and_arrives_as_meant(tools, format):
    rng = random.Random(1)
    for tool in tools:
        exported = export([tool], format).tools
        assert faults(exported, format) == []
        _, schema, all_required = parameters(exported, format)
        fields = tool.input_schema["properties"]
        defaults = {
            n: None for n, field in fields.items() if all_required and "null" in field.get("type", ())
        }
        for _ in range(3):
            meant = some_value(rng, tool.input_schema, tool.input_schema)
            sent = filled(schema, meant) if all_required else meant
            assert Draft202012Validator(schema).is_valid(sent), (tool.input_schema, sent)
            arguments = tool.validate(json.dumps(sent), Limits()).arguments
            assert defaults | arguments == defaults | meant, (tool.input_schema, sent)
