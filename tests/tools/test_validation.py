import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsluice.errors import Refusal, RegistryError
from toolsluice.tools.limits import Limits
from toolsluice.tools.tool import Tool

CASES = [json.loads(line) for line in Path(__file__).with_name("arguments.jsonl").read_text().splitlines()]


def echo(schema, **metadata):
    return Tool.from_schema("echo", "", schema, lambda **arguments: arguments, **metadata)


def fields(**properties):
    return {"type": "object", "properties": properties}


def run(tool, raw):
    bound = tool.bind(tool.validate(raw, Limits()).arguments, None)
    return tool.handler.prepare(tool.to_python(bound), {})()


def refusal(tool, raw, **limits):
    with pytest.raises(Refusal) as caught:
        tool.validate(raw, Limits(**limits))
    return caught.value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_handler_gets_exactly_the_arguments_or_nothing(case):
    tool = echo(case["schema"])
    if case["expect"] == "ok":
        assert json.dumps(run(tool, case["arguments"])) == json.dumps(case["received"])
    else:
        refused = refusal(tool, case["arguments"])
        assert refused.code == case["expect"]
        assert "does not fit the schema" not in refused.message  # the words of last resort


def test_a_refusal_lists_every_problem_and_no_value():
    schema = fields(pin={"type": "string", "maxLength": 4}, size={"enum": ["S", "M"]}, n={"type": "integer"})
    message = refusal(echo(schema | {"required": ["n"]}), {"pin": "hunter2", "size": "XL", "colr": 1}).message
    assert "pin: must have at most 4 characters" in message
    assert 'size: must be one of "S", "M"' in message
    assert "n: is required (integer)" in message
    assert "colr: unknown field; allowed here: pin, size, n" in message
    assert "hunter2" not in message


def test_a_refusal_is_short_however_much_is_wrong():
    assert len(refusal(echo(fields()), {f"{n}" + "k" * 500: 1 for n in range(5000)}).message) < 5000


def test_repairs_are_recorded_and_leave_the_callers_dict_alone():
    sent = {"tags": '["a"]', "n": None}
    validated = echo(fields(tags={"type": "array"}, n={"type": "integer"})).validate(sent, Limits())
    assert validated == ({"tags": ["a"]}, ("tags: read from JSON text", "n: null was read as omitted"))
    assert sent == {"tags": '["a"]', "n": None}


def test_a_dict_is_checked_like_text():
    tool = Tool.hosted("any")
    cycle, shared = [], [1]
    cycle.append(cycle)
    for _ in range(50):
        shared = [shared, shared]
    for value in (float("nan"), Decimal("sNaN"), {1: 2}, object(), b"x", {"\ud800": 1}):
        assert refusal(tool, {"a": value}).code == "invalid_json"
    for value in (cycle, shared, "中" * 400):
        assert refusal(tool, {"a": value}, argument_bytes=1000).code == "too_large"


def test_depth_counts_through_json_text():
    assert refusal(echo(fields(a={"type": "array"})), {"a": "[[[1]]]"}, depth=3).code == "too_large"
    assert refusal(echo(fields()), "[" * 100_000).code == "too_large"


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_a_deep_recursive_union_is_explained(keyword):
    branches = [fields(next={"$ref": "#/$defs/n"}, tag={"const": tag}) for tag in (1, 2)]
    value = 5
    for _ in range(60):
        value = {"next": value, "tag": 2}
    tool = echo(fields(a={"$ref": "#/$defs/n"}) | {"$defs": {"n": {keyword: branches}}})
    assert "next: must be object, not integer" in refusal(tool, {"a": value}).message


TOOLS = [echo(case["schema"]) for case in CASES[::3]]
NAMES = st.sampled_from(["a", "p", "t", "m", "kids", "tags", "filter", "query"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(VALUES | st.dictionaries(NAMES, VALUES, max_size=1))
def test_anything_is_refused_or_comes_out_needing_no_repair(raw):
    for tool in TOOLS:
        try:
            arguments = tool.validate(raw, Limits()).arguments
        except Refusal:
            continue
        assert tool.validate(arguments, Limits()) == (arguments, ())


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (fields(a={"type": "strng"}), "not a type"),
        (fields(a={"maxlength": 3}), 'mean "maxLength"'),
        (fields() | {"requried": ["a"]}, 'mean "required"'),
        (fields(a={"pattern": "("}), "not a regular expression"),
        (fields(a={"$ref": "other.json"}), "never fetched"),
        (fields(a={"$ref": "#/$defs/none"}), "points at nothing"),
        (fields(a={"minimum": "5"}), "minimum"),
        (fields(a="string"), "must be a schema"),
        (fields() | {"required": "a"}, "required"),
        ({"$ref": "#"}, "back to itself"),
        ({"type": "array"}, "root"),
        (None, "JSON object"),
    ],
)
def test_a_broken_schema_does_not_register(schema, words):
    with pytest.raises(RegistryError, match=words):
        echo(schema)
