"""What the policy says of an effect that a tool meets only while it runs."""

import os
from collections.abc import Collection, Iterator

from toolsluice.call import Call
from toolsluice.effects.effect import Effect, Site
from toolsluice.effects.globs import alternatives
from toolsluice.effects.links import expand_home, tidy
from toolsluice.effects.paths import judged
from toolsluice.effects.protected import is_launcher
from toolsluice.policy.decide import decide
from toolsluice.policy.decision import Finding, Level
from toolsluice.policy.model import Policy


def restrictions(call: Call, *effects: Effect) -> list[Finding]:
    """The denials and hard asks that are about these effects, and not about the tool or the mode."""
    findings = decide(call.standing, call.arguments, effects).findings
    return [
        one
        for one in findings
        if one.level >= Level.HARD_ASK
        and (one.rule.effect if one.rule else one.effect and (one.effect.guarded or one.effect.protected))
    ]


def named_under(policy: Policy, links: Collection[str]) -> Iterator[str]:
    """The paths under these links that a `write` rule or a guard is about. A link decides what is there."""
    yield from (path for link in links if is_launcher(path := f"{link}/mcp.json"))
    rules = [rule for layer in policy.layers for rule in layer.rules if rule.effect == "write"]
    for text in (text for rule in rules if rule.decision != "allow" for text in rule.written):
        for each in alternatives(text.strip()):
            path = tidy(os.path.join(policy.workspace, expand_home(each, policy.home)))
            if any(path[:at] in links for at, sign in enumerate(path) if sign == "/"):
                yield path


def withheld(call: Call, site: Site, path: str, *spellings: str) -> bool:
    """Whether this call may not read the file unasked, even where it may read the folder."""
    folds = any(effect.ignores_case for effect in call.effects)
    return bool(restrictions(call, judged(Effect("read", path, (), spellings, ignores_case=folds), site)))
