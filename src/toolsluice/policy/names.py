"""Checks that the names a policy uses exist, so that a typing slip cannot switch a rule off."""

from collections.abc import Collection, Iterator

from toolsluice.errors import PolicyError
from toolsluice.policy import sources
from toolsluice.policy.model import Layer, Policy, covers


def verify_tool_names(policy: Policy, tools: Collection[str]) -> None:
    """Only the top file is held to this: a file that others extend may name tools that they lack."""
    if policy.paths[-1:] == (sources.SYSTEM_POLICY,):
        return
    top = policy.layers[-1]
    inherited = {name for layer in policy.layers[:-1] for name in layer.tools}
    used = [
        *_tool_patterns(top),
        *((f"[tools.{name}]", name) for name in top.tools if name not in inherited),
        *((test.name, test.tool) for test in policy.tests if test.expect != "deny"),
    ]
    for place, pattern in used:
        require_known(f"{top.name}: {place}", "tool", pattern, tools)


def require_known(place: str, what: str, pattern: str, names: Collection[str]) -> None:
    """A glob may match nothing yet, unless only its letter case is in the way."""
    if any(covers((pattern,), name) for name in names):
        return
    is_glob = any(sign in pattern for sign in "*?[")
    if not is_glob or any(covers((pattern.lower(),), name.lower()) for name in names):
        from toolsluice.policy.file import suggestion

        raise PolicyError(f'{place}: unknown {what} "{pattern}".{suggestion(pattern, names)}')


def _tool_patterns(layer: Layer) -> Iterator[tuple[str, str]]:
    for name, agent in layer.agents.items():
        yield from ((f"[agents.{name}]", pattern) for pattern in (*agent.tools, *agent.delegate))
    for table, lists in (("roles", layer.roles), ("tenants", layer.tenants)):
        yield from ((f"[{table}.{name}]", pattern) for name in lists for pattern in lists[name])
    for number, rule in enumerate(layer.rules, 1):
        spared = () if rule.effect else rule.exceptions
        yield from ((f"rule {number}", pattern) for pattern in (*rule.tools, *spared))
