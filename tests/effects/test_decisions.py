"""Whole decisions on paths and URLs. The cases are model-labelled. Nothing is opened or fetched."""

import json
from pathlib import Path

import pytest

from tests.effects.workspace import make_workspace
from toolsluice import Gate

CASES = [
    json.loads(line)
    for name in ("paths.jsonl", "urls.jsonl")
    for line in Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
]


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    work = make_workspace(tmp_path_factory.mktemp("cases"))
    return Gate(policy=work / "toolsluice.toml", store="memory").session(agent="default")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['tool']}: {case['why']}")
def test_a_call_gets_its_decision(session, case):
    assert session.check(case["tool"], case["arguments"]).decision == case["expect"]
