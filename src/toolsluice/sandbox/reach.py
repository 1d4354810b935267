"""What the policy says of an effect that a tool meets only while it runs."""

from toolsluice.call import Call
from toolsluice.effects.effect import Effect, Site
from toolsluice.effects.paths import judged
from toolsluice.policy.decide import decide
from toolsluice.policy.decision import Finding, Level


def restrictions(call: Call, *effects: Effect) -> list[Finding]:
    """The denials and hard asks that are about these effects, and not about the tool or the mode."""
    findings = decide(call.standing, call.arguments, effects).findings
    return [
        one
        for one in findings
        if one.level >= Level.HARD_ASK
        and (one.rule.effect if one.rule else one.effect and (one.effect.guarded or one.effect.protected))
    ]


def withheld(call: Call, site: Site, path: str, *spellings: str) -> bool:
    """Whether this call may not read the file unasked, even where it may read the folder."""
    folds = any(effect.ignores_case for effect in call.effects)
    return bool(restrictions(call, judged(Effect("read", path, (), spellings, ignores_case=folds), site)))
