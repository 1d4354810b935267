import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.tools.export.checker import faults
from tests.tools.export.reading import filled, function, make, parameters
from toolsluice.errors import Refusal
from toolsluice.tools.export import FORMATS, export
from toolsluice.tools.limits import Limits

CASES = tomllib.loads(Path(__file__).with_name("schemas.toml").read_text())
TEXT = {"type": "string"}


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def chain(length, *names):
    """Each type holds the next under each of the names."""
    types = {str(i): record(**{n: {"$ref": f"#/$defs/{i + 1}"} for n in names}) for i in range(length)}
    return {**record(a={"$ref": "#/$defs/0"}), "$defs": {**types, str(length): TEXT}}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_schema_keeps_its_meaning_within_the_providers_limits(case, format):
    tool = make(json.loads(case["root"]) if "root" in case else record(a=json.loads(case["field"])))
    tools, notes = export([tool], format)
    assert faults(tools, format) == []

    provider = format.removesuffix("-responses")
    reasons = [note for note in notes if note.startswith("t: not strict, because ")]
    assert [case[provider] in reason for reason in reasons] == [True] * (provider in case)
    strict = provider in ("openai", "anthropic") and provider not in case
    assert function(tools, format).get("strict", False) == strict
    for words in case.get("says", {}).get(provider, []):
        assert words in json.dumps(tools)

    _, schema, all_required = parameters(tools, format)
    good = filled(schema, json.loads(case["good"])) if all_required else json.loads(case["good"])
    Draft202012Validator(schema).validate(good)
    tool.validate(good, Limits())
    with pytest.raises(Refusal):
        tool.validate(case["bad"], Limits())


@pytest.mark.parametrize(
    ("most", "why", "build"),
    [
        (10, "10 levels", lambda n: chain(n - 1, "a")),
        (5000, "5,000 fields", lambda n: record(**{f"f{i}": TEXT for i in range(n)})),
        (1000, "1,000 enum values", lambda n: record(a={"enum": list(range(n))})),
        (120_000, "120,000 characters", lambda n: record(a={"const": "x" * (n - 1)})),
        (250, "15,000 characters", lambda n: record(a={"enum": [f"{i:070}" for i in range(n)]})),
    ],
)
def test_a_schema_is_strict_up_to_openais_limit_and_no_further(most, why, build):
    assert export([make(build(most))], "openai").notes == ()
    tools, (note,) = export([make(build(most + 1))], "openai")
    assert why in note
    assert tools[0]["function"]["strict"] is False


@pytest.mark.parametrize("format", FORMATS)
def test_shared_types_do_not_multiply(format):
    schema = chain(40, "left", "right")
    assert len(json.dumps(export([make(schema)], format).tools)) < 3 * len(json.dumps(schema))


def doubling_unions():
    types = {str(i): {"anyOf": [{"$ref": f"#/$defs/{i + 1}"} for _ in "ab"]} for i in range(40)}
    return {**record(a={"$ref": "#/$defs/0"}), "$defs": {**types, "40": TEXT}}


@pytest.mark.parametrize("schema", [chain(500, "a"), doubling_unions()], ids=["deep", "wide"])
def test_a_schema_too_intricate_to_rewrite_is_described_and_spares_the_others(schema):
    tools, notes = export([make(schema), make(record(a=TEXT), "plain")], "anthropic")
    assert faults(tools, "anthropic") == []
    assert json.dumps(schema) in tools[0]["description"]
    assert tools[1]["strict"]
    assert ["too intricate" in note for note in notes] == [True]


def test_a_field_that_nothing_fits_is_reported_and_not_offered():
    tool = make({"type": "object", "properties": {"a": {"type": "array", "enum": ["x"]}, "b": TEXT}})
    tools, notes = export([tool], "anthropic")
    assert list(tools[0]["input_schema"]["properties"]) == ["b"]
    assert notes == ('t: no value fits the schema of "a".',)
