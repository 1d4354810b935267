import gc
import json
import re
import subprocess
import sys
import weakref
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tools.export.checker import faults
from tests.tools.export.reading import function, make
from toolsluice.errors import GateError, RegistryError
from toolsluice.tools.export import FORMATS, aliases, export
from toolsluice.tools.tool import Tool

EMPTY = {"type": "object"}
NAMES = st.from_regex(r"[aA1_.-]{1,4}|a{60}[a_.]{1,68}", fullmatch=True)


def having(count, schema, name, required=False):
    fields = {f"f{index}": schema for index in range(count)}
    return make({"type": "object", "properties": fields, "required": list(fields) * required}, name)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(NAMES, unique=True))
def test_aliases_are_safe_distinct_and_independent_of_other_tools(names):
    together = aliases(names)
    assert list(together) == names
    assert len(set(together.values())) == len(names)
    for name, alias in together.items():
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", alias)
        assert aliases([name]) == {name: alias}
        assert aliases([alias]) == {alias: alias}


def test_an_alias_is_the_same_in_every_release():
    assert aliases(["a.b", "a_b"]) == {"a.b": "a_b_2e7336dc", "a_b": "a_b"}


def test_a_tool_cannot_take_anothers_alias():
    with pytest.raises(RegistryError, match=r"'a\.b' and 'a_b_2e7336dc'"):
        aliases(["a.b", "a_b_2e7336dc"])


@pytest.mark.parametrize("format", FORMATS)
def test_only_mcp_keeps_a_dotted_name(format):
    name = function(export([make(EMPTY, "a.b")], format).tools, format)["name"]
    assert name == ("a.b" if format == "mcp" else "a_b_2e7336dc")


@pytest.mark.parametrize("format", FORMATS)
def test_no_tools_give_an_empty_list(format):
    assert export([], format) == ([], ())


@pytest.mark.parametrize("format", FORMATS)
def test_a_hosted_tool_exports(format):
    assert faults(export([Tool.hosted("Bash")], format).tools, format) == []


def test_an_unknown_format_and_a_repeated_name_are_errors():
    with pytest.raises(GateError, match=r"'claude'.*anthropic"):
        export([], "claude")
    with pytest.raises(GateError, match="named 't'"):
        export([make(EMPTY), make(EMPTY)], "mcp")


@pytest.mark.parametrize(("format", "most"), [("openai", 128), ("gemini", 512)])
def test_more_tools_than_a_request_takes_is_an_error(format, most):
    tools = [make(EMPTY, f"t{index}") for index in range(most + 1)]
    assert faults(export(tools[:most], format).tools, format) == []
    with pytest.raises(GateError, match=f"at most {most} tools, and there are {most + 1}"):
        export(tools, format)


@pytest.mark.parametrize(
    ("budget", "count", "schema", "required"),
    [
        ("24 optional fields", 12, {"type": "string"}, False),
        ("16 unions", 8, {"type": ["string", "null"]}, True),
    ],
)
def test_anthropics_budget_goes_to_the_first_tools_that_fit(budget, count, schema, required):
    sizes = {"first": count, "large": count + 1, "second": count, "late": 1, "free": 0}
    tools, notes = export([having(n, schema, name, required) for name, n in sizes.items()], "anthropic")
    assert [tool["name"] for tool in tools if tool.get("strict")] == ["first", "second", "free"]
    assert [note.partition(":")[0] for note in notes if budget in note] == ["large", "late"]


def test_a_tool_past_anthropics_budget_gets_its_rules_back_as_keywords():
    tools = [having(1, {"type": "integer", "minimum": 1}, f"t{index}", True) for index in range(21)]
    exported, (note,) = export(tools, "anthropic")
    assert exported[19]["input_schema"]["properties"]["f0"] == {
        "type": "integer",
        "description": "At least 1.",
    }
    assert exported[20]["input_schema"]["properties"]["f0"] == {"type": "integer", "minimum": 1}
    assert note == "t20: not strict, because it does not fit the request's budget of 20 strict tools."
    assert export(tools[20:], "anthropic").tools[0]["strict"]


@pytest.mark.parametrize("format", FORMATS)
def test_examples_are_in_the_description_without_their_secrets(format):
    examples = ["登录", {"request": "Log in", "arguments": {"pin": "8642"}}, {"request": "Log out"}]
    tool = make({"properties": {"pin": {"type": "string"}}}, examples=examples, kinds={"pin": "secret"})
    assert function(export([tool], format).tools, format)["description"] == (
        'Does it.\n\nExamples:\n- "登录"\n- "Log in" -> {"pin": "[hidden]"}\n\n'
        'Do not call this tool for:\n- "Log out"'
    )


def wreck(value):
    if isinstance(value, dict | list):
        for inner in list(value.values() if isinstance(value, dict) else value):
            wreck(inner)
        value.clear()


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_is_plain_json_and_the_callers_own(format):
    schema = {"properties": {"a": {"enum": ["x"]}, "b": {"type": "number", "maximum": Decimal("19.90")}}}
    tool = make(schema, output_schema={"type": "object", "required": ["x"]})
    first = export([tool], format).tools
    text = json.dumps(first)
    wreck(first)
    assert json.dumps(export([tool], format).tools) == text
    assert (tool.input_schema, tool.output_schema["required"]) == (schema, ["x"])


def test_exporting_does_not_keep_a_tool_alive():
    tool = make(EMPTY)
    for format in FORMATS:
        export([tool], format)
    gone = weakref.ref(tool)
    del tool
    gc.collect()
    assert gone() is None


def test_aliases_need_no_schema_library():
    code = "import sys; from toolsluice.tools.export import aliases; aliases(['a.b']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"jsonschema_rs", "pydantic", "mcp"} & set(loaded.split())


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"behavior": "read_only"}, (True, False, True, None)),
        ({"behavior": "idempotent", "tags": "network"}, (False, True, True, True)),
        ({"hints": {"readOnlyHint": True, "idempotentHint": True}}, (False, True, False, None)),
        ({"hints": {"destructiveHint": False, "openWorldHint": False}}, (False, False, False, False)),
        (
            {"hints": {"destructiveHint": False, "openWorldHint": "no"}, "tags": "delete"},
            (False, True, False, None),
        ),
    ],
)
def test_mcp_annotations_follow_the_gates_view_of_a_tool(metadata, expected):
    annotations = export([make(EMPTY, **metadata)], "mcp").tools[0]["annotations"]
    keys = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
    assert tuple(map(annotations.get, keys)) == expected


def test_mcp_passes_a_standard_schema_on_as_it_is():
    field = {"type": "array", "items": [{"type": "string"}], "x-vendor": 1}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"a": field},
    }
    (entry,) = export([make(schema, output_schema=schema, hints={"title": "T"})], "mcp").tools
    assert (entry["inputSchema"], entry["outputSchema"], entry["annotations"]["title"]) == (
        schema,
        schema,
        "T",
    )


@pytest.mark.parametrize(
    ("output", "why"),
    [
        ({"type": "array"}, []),
        ({"type": "object", "properties": {"a": {"type": "string", "nullable": True}}}, ["not standard"]),
        ({"type": "object", "properties": {"a": {"type": "string", "format": "password"}}}, ["masked"]),
    ],
)
def test_mcp_has_no_output_schema_that_a_good_result_might_not_fit(output, why):
    (entry,), notes = export([make(EMPTY, output_schema=output)], "mcp")
    assert "outputSchema" not in entry
    assert all(words in note for words, note in zip(why, notes, strict=True))
