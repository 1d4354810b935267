"""Checks a rule against its own `match` and `not_match` examples."""

from toolsluice.effects.analyse import analyse
from toolsluice.effects.effect import Effect, Site
from toolsluice.policy.conditions import ConditionError
from toolsluice.policy.file import Example, RuleTable
from toolsluice.policy.model import DEFAULT_AGENT, Policy, Rule, covers
from toolsluice.policy.preset import coding_tools
from toolsluice.policy.standing import NOBODY
from toolsluice.tools.profile import Kind, Profile
from toolsluice.values import dumps

_KIND_OF_KEY: dict[str | None, Kind] = {
    "run": "shell",
    "read": "read_path",
    "write": "write_path",
    "host": "url",
    "recipient": "recipient",
}


def verify_examples(policy: Policy, rule: Rule, table: RuleTable) -> None:
    for key, examples, expected in (("match", table.match, True), ("not_match", table.not_match, False)):
        for example in examples:
            shown = f"the {key} example {dumps(example)}"
            try:
                matched = _matches(policy, rule, example)
            except ConditionError as error:
                raise ValueError(f"{shown} cannot be evaluated: {error}") from None
            if matched != expected:
                raise ValueError(f"{shown} {'matches' if matched else 'does not match'} the rule.")


def _matches(policy: Policy, rule: Rule, example: Example) -> bool:
    if rule.effect and not any(map(rule.matches, _effects(policy, rule, example))):
        return False
    if isinstance(example, str):
        if not rule.effect:
            raise ValueError("a text example needs an effect key. Give a table of arguments instead.")
        return True
    agent = rule.agents[0] if rule.agents else DEFAULT_AGENT
    return rule.when is None or rule.when.holds(example, NOBODY, agent)


def _effects(policy: Policy, rule: Rule, example: Example) -> tuple[Effect, ...]:
    if isinstance(example, str):
        kinds = {"example": _KIND_OF_KEY[rule.effect]}
        example = {
            "example": f"https://{example}" if rule.effect == "host" and "://" not in example else example
        }
    else:
        known = {tool.name: tool.kinds for tool in (coding_tools() if policy.preset else ())}
        known |= {name: {**known.get(name, {}), **tool.kinds} for name, tool in policy.tools.items()}
        kinds = {
            field: kind
            for name, fields in known.items()
            for field, kind in fields.items()
            if covers(rule.tools or ("*",), name) and field in example and kind == _KIND_OF_KEY[rule.effect]
        }
        if not kinds:
            raise ValueError(
                f'the file does not say which argument "{rule.effect}" reads. Give the example as text.'
            )
    site = Site(
        policy.workspace,
        policy.workspace,
        policy.home,
        (),
        policy.watches,
        lambda _: False,
        policy.command_files,
    )
    return analyse(Profile("example"), kinds, example, lambda: site).effects
