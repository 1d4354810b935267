import tomllib
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.policy.files import load, seeded
from tests.policy.worlds import a_case, a_rule, decision
from toolsluice.policy.lint import lint
from toolsluice.tools.profile import Profile

CASES = tomllib.loads(Path(__file__).with_name("lint.toml").read_text())["cases"]
TOOLS = [
    Profile("get_order", "read_only"),
    Profile("set_order"),
    Profile("refund", tags=frozenset({"payment"})),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_advice(tmp_path, case):
    file = {
        "rules": case["rules"],
        "agents": case.get("agents", {}),
        "extends": ["base.toml"] * ("base" in case),
    }
    policy = load(
        tmp_path, file if "tools" in case else {"preset": "coding", **file}, base=case.get("base", "")
    )

    advice = {each.id: each.message for each in lint(policy, TOOLS if "tools" in case else None)}

    assert list(advice) == list(case.get("advice", {})), advice
    for id, words in case.get("advice", {}).items():
        assert words in advice[id]


@seeded(80)
@given(random=st.integers(0, 2**32).map(Random))
def test_taking_out_what_is_shadowed_changes_no_decision(tmp_path, random):
    rules = [a_rule(random) for _ in range(8)]
    rules = [rule for rule in rules if "when" not in rule]  # one that fails denies, whatever shadows it
    policy = load(tmp_path, {"rules": rules})
    for advice in lint(policy, None):
        kind, number, *place = advice.id.split(":")
        if kind != "shadowed":
            continue
        rule, key = dict(rules[int(number) - 1]), policy.layers[0].rules[int(number) - 1].effect
        left = [pattern for n, pattern in enumerate(rule[key], 1) if [str(n)] != place] if place else []
        without = load(
            tmp_path,
            {"rules": rules[: int(number) - 1] + [{**rule, key: left}] * bool(left) + rules[int(number) :]},
        )
        for case in (a_case(random) for _ in range(40)):
            before, after = decision(policy, case), decision(without, case)
            if not (
                before.needs and before.needs.confirmation
            ):  # naming a critical tool is seen only with its tools
                assert (before.decision, before.hard) == (after.decision, after.hard), (advice, rules, case)
