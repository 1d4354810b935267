"""The checker can fail: it finds each fault, and each limit lies exactly where the provider puts it."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.tools.export.checker import faults

REFUSED = tomllib.loads(Path(__file__).with_name("refused.toml").read_text())
TEXT = {"type": "string"}


def record(fields, required=True):
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields) * required,
        "additionalProperties": False,
    }


def listed(format, schema, names=("t",)):
    entries = [{"name": name, "description": "d"} for name in names]
    return {
        "openai": [
            {"type": "function", "function": {**e, "parameters": schema, "strict": True}} for e in entries
        ],
        "anthropic": [{**e, "input_schema": schema, "strict": True} for e in entries],
        "gemini": [{"functionDeclarations": [{**e, "parametersJsonSchema": schema} for e in entries]}],
        "mcp": [{**e, "inputSchema": schema} for e in entries],
    }[format]


def nested(levels):
    return record({"a": nested(levels - 1)}) if levels else TEXT


def many(count, schema=TEXT):
    return {f"f{index}": schema for index in range(count)}


def enum(values):
    return record({"": {"type": "string", "enum": list(values)}})


@pytest.mark.parametrize(("format", "fault"), [(f, fault) for f in REFUSED for fault in REFUSED[f]])
def test_a_bad_argument_is_found(format, fault):
    assert faults(listed(format, record({"a": TEXT})), format) == []
    assert fault in faults(listed(format, record({"a": json.loads(REFUSED[format][fault])})), format)


@pytest.mark.parametrize(
    ("format", "fault", "schema", "names"),
    [
        ("openai", "bad name", record({}), ["a.b"]),
        ("anthropic", "bad name", record({}), ["a" * 65]),
        ("gemini", "bad name", record({}), ["1a"]),
        ("mcp", "bad name", record({}), ["a b"]),
        ("mcp", "repeated name", record({}), ["a", "a"]),
        ("mcp", "root is not an object", {}, ["a"]),
        ("openai", "union at the root", {**record({}), "anyOf": [record({})]}, ["a"]),
        ("anthropic", "property key", record({"año": TEXT}), ["a"]),
    ],
)
def test_a_bad_name_or_root_is_found(format, fault, schema, names):
    assert faults(listed(format, schema, names), format) == [fault]


@pytest.mark.parametrize(
    ("format", "fault", "most", "build"),
    [
        ("openai", "too deep", 10, lambda n: [nested(n)]),
        ("openai", "too many properties", 5000, lambda n: [record(many(n))]),
        ("openai", "too many enum values", 1000, lambda n: [enum(many(n))]),
        ("openai", "too many characters", 120_000, lambda n: [enum(["x" * n])]),
        ("openai", "enum too long", 250, lambda n: [enum(f"{i:070}" for i in range(n))]),
        ("openai", "too many tools", 128, lambda n: [record({}), many(n)]),
        ("gemini", "too many tools", 512, lambda n: [record({}), many(n)]),
        ("anthropic", "too many strict tools", 20, lambda n: [record({}), many(n)]),
        ("anthropic", "too many optional parameters", 12, lambda n: [record(many(2), False), many(n)]),
        ("anthropic", "too many unions", 16, lambda n: [record(many(n, {"type": ["string", "null"]}))]),
    ],
)
def test_one_past_a_limit_is_found(format, fault, most, build):
    assert faults(listed(format, *build(most)), format) == []
    assert faults(listed(format, *build(most + 1)), format) == [fault]
