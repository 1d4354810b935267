"""Every schema and every answer in BFCL's eight Python sets. `pytest -s` prints the counts.

Whether a call fits is judged by the `jsonschema` package, which the product does not use.
"""

import itertools
import json
from collections import Counter

import pytest
from jsonschema import Draft202012Validator

from benchmarks import bfcl_data
from tests.tools.export.checker import faults
from tests.tools.export.reading import filled, parameters
from toolsluice import Gate, Tool
from toolsluice.tools.export import FORMATS, aliases, export

LEFT_OUT = object()
OTHER_TYPE = {"string": 5, "integer": "5", "number": "5.5", "boolean": 1, "array": 5, "object": 5}


def key(function):
    return json.dumps(function, sort_keys=True)


@pytest.fixture(scope="module")
def cases():
    return bfcl_data.cases()


@pytest.fixture(scope="module")
def tools(cases):
    functions = {key(function): function for case in cases for function in case.functions}
    return {
        k: Tool.from_schema(*f, lambda **arguments: None, behavior="read_only") for k, f in functions.items()
    }


@pytest.fixture(scope="module")
def catalogues(tools):
    """The tools in as few lists as will keep two of one name apart."""
    seen, lists = Counter(), {}
    for tool in tools.values():
        lists.setdefault(seen[tool.name], []).append(tool)
        seen[tool.name] += 1
    return list(lists.values())


@pytest.fixture(scope="module")
def sessions(catalogues):
    opened = [(Gate(catalogue, store="memory").session(), catalogue) for catalogue in catalogues]
    return {tool: session for session, catalogue in opened for tool in catalogue}


@pytest.fixture(scope="module")
def answers(cases, tools):
    """For each ground-truth call: its tool, its schema, and those of its spellings that fit."""
    found = []
    for case in cases:
        functions = {function.name: function for function in case.functions}
        for name, alternatives in case.answers:
            schema = functions[name].schema
            found.append((tools[key(functions[name])], schema, fitting_calls(closed(schema), alternatives)))
    return found


def fitting_calls(schema, alternatives):
    """Calls that between them use each alternative that fits. No schema here relates two arguments."""
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    parts = []
    for name, options in alternatives.items():
        alone = validator.evolve(schema={**schema, "required": [name] * (name in schema.get("required", []))})
        parts.append(list(filter(alone.is_valid, spellings({name: options}))))
    if not all(parts):
        return []
    turns = range(max(map(len, parts), default=1))
    calls = [{k: v for part in parts for k, v in part[turn % len(part)].items()} for turn in turns]
    return list(filter(validator.is_valid, calls))


def closed(schema):
    schema = dict(schema)
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    if "properties" in schema:
        fields = {name: closed(field) for name, field in schema["properties"].items()}
        schema["properties"] = {name: {} for name in schema.get("required", [])} | fields
        schema["additionalProperties"] = False
    return schema


def spellings(answer):
    """Every value that an answer stands for: each field of an object lists its alternatives."""
    if isinstance(answer, list):
        return [list(items) for items in itertools.product(*map(spellings, answer))]
    if not isinstance(answer, dict):
        return [answer]
    choices = [
        [value for option in options for value in ([LEFT_OUT] if option == "" else spellings(option))]
        for options in (each if each and isinstance(each, list) else [each] for each in answer.values())
    ]
    return [
        {name: value for name, value in zip(answer, values, strict=True) if value is not LEFT_OUT}
        for values in itertools.product(*choices)
    ]


def spoilt(schema, value):
    """The value with one fault, in every way and at every depth."""
    if "type" in schema:
        yield "type", OTHER_TYPE[schema["type"]]
    if "enum" in schema:
        yield (
            "enum",
            {"string": f"{value}!", "integer": 987654321, "number": 0.987654321}.get(schema["type"], []),
        )
    if isinstance(value, list) and value and "items" in schema:
        yield from ((fault, [item, *value[1:]]) for fault, item in spoilt(schema["items"], value[0]))
    if isinstance(value, dict):
        for name in schema.get("required", []):
            yield "missing field", {other: item for other, item in value.items() if other != name}
        if "properties" in schema:
            yield "extra field", {**value, "unheard_of": 1}
        for name in value.keys() & schema.get("properties", {}).keys():
            for fault, item in spoilt(schema["properties"][name], value[name]):
                yield fault, {**value, name: item}


def test_every_schema_registers(cases, tools, catalogues):
    assert (len(cases), len(tools), len(catalogues[0])) == (2351, 2405, 1287)


def test_no_two_names_share_an_alias(catalogues):
    names = [tool.name for tool in catalogues[0]]
    assert len({name.replace(".", "_") for name in names}) == len(names) - 10
    assert len(set(aliases(names).values())) == len(names)


@pytest.mark.parametrize("format", FORMATS)
def test_every_schema_exports_within_the_providers_limits(tools, catalogues, format):
    strict = 0
    for tool in tools.values():
        alone = export([tool], format)
        assert faults(alone.tools, format) == [], tool
        is_strict = alone.tools[0].get("function", alone.tools[0]).get("strict", False)
        if format not in ("gemini", "mcp"):
            assert is_strict != any("not strict" in note for note in alone.notes), tool
        strict += is_strict
    for catalogue in catalogues:
        for start in range(0, len(catalogue), 128):
            assert faults(export(catalogue[start : start + 128], format).tools, format) == []
    if format not in ("gemini", "mcp"):
        print(f"\n{format}: {strict} of {len(tools)} strict")
        assert strict > 0.98 * len(tools)


def test_every_answer_that_fits_its_schema_is_accepted(answers, sessions):
    for tool, _, fitting in answers:
        for arguments in fitting:
            decision = sessions[tool].check(tool.name, json.dumps(arguments))
            assert decision.decision == "allow", (tool, arguments, decision)
    fitted = [fitting for _, _, fitting in answers if fitting]
    print(f"\n{len(fitted)} of {len(answers)} calls fit, in {sum(map(len, fitted))} spellings")
    assert (len(answers), len(fitted)) == (3152, 3130)


@pytest.mark.parametrize("format", FORMATS)
def test_a_model_can_give_every_answer_within_the_exported_schema(answers, sessions, format):
    for tool, _, fitting in answers:
        for arguments in fitting[:1]:
            name, schema, all_required = parameters(export([tool], format).tools, format)
            sent = filled(schema, arguments) if all_required else arguments
            assert Draft202012Validator(schema).is_valid(sent), (tool, sent)
            assert sessions[tool].check(name, json.dumps(sent)).decision == "allow", (tool, sent)


def test_every_answer_made_wrong_is_refused(answers, sessions):
    counts, names = Counter(), {tool.name for tool in sessions}
    for tool, schema, fitting in answers:
        if not fitting:
            continue
        arguments = max(fitting, key=len)
        wrong = [("name", name, arguments) for name in {f"{tool.name}_v9", tool.name.swapcase()} - names]
        wrong += [(fault, tool.name, value) for fault, value in spoilt(schema, arguments) if value != 5]
        for fault, name, value in wrong:
            decision = sessions[tool].check(name, json.dumps(value))
            code = "unknown_tool" if fault == "name" else "invalid_arguments"
            assert (decision.decision, decision.code) == ("deny", code), (fault, name, value)
            counts[fault] += 1
    print(f"\nrefused: {dict(counts)}")
    assert len(counts) == 5
    assert min(counts.values()) > 1000
