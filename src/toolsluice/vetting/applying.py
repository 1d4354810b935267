"""Puts a review on a tool, short of anything that would loosen the policy."""

from collections.abc import Sequence
from typing import Any

from toolsluice.policy.model import Layer, Policy, ToolSettings
from toolsluice.tools.metadata import DEFAULTS
from toolsluice.tools.profile import BEHAVIORS, CRITICAL_TAGS, RISKS
from toolsluice.tools.tool import Tool, defining
from toolsluice.values import Json
from toolsluice.vetting.lock import Review
from toolsluice.vetting.tightening import tightened


def reviewed(tool: Tool, review: Review, policy: Policy) -> Tool:
    """Raises RegistryError if the review does not fit the tool."""
    if review == Review():
        return tool
    if review.limits:
        with defining(tool.name):
            schema = tightened(tool.input_schema, review.limits)
        tool = _with_schema(tool, schema)
    settings, baselines = policy.tools.get(tool.name, ToolSettings()), policy.layers[:-1]
    allowing = {tag for base in baselines for r in base.rules if r.decision == "allow" for tag in r.tags}
    changes: dict[str, Any] = {
        "description": tool.description if review.description is None else review.description,
        "examples": (*tool.examples, *review.examples),
        "tags": tool.tags | ({tag.strip().lower() for tag in review.tags} - allowing),
        "kinds": {f: kind for f, kind in review.kinds.items() if f not in (*settings.kinds, *tool.kinds)},
    }
    if not is_graded(settings):
        changes |= _grades(tool, review, changes["tags"], baselines)
    return tool.replace(**changes)


def is_graded(settings: ToolSettings) -> bool:
    """Whether `[tools.NAME]` says or implies a risk. A review then has no say in it."""
    return bool(settings.behavior or settings.risk or settings.tags & CRITICAL_TAGS)


def _grades(tool: Tool, review: Review, tags: frozenset[str], baselines: Sequence[Layer]) -> dict[str, Any]:
    """Every policy file starts from the result, and a review is the project's word, not a baseline's."""
    behavior, risk = review.behavior or tool.behavior, review.risk or tool.profile.declared_risk
    if not baselines:
        return {"behavior": behavior, "risk": risk}
    risk = tool.profile._replace(behavior=behavior, declared_risk=risk, tags=tags).risk
    if tool.risk == "critical" or not all(_leaves_open(base, tool.name) for base in baselines):
        risk = max(risk, tool.risk, key=RISKS.index)
    return {"behavior": max(behavior, tool.behavior, key=BEHAVIORS.index), "risk": risk}


def _leaves_open(baseline: Layer, name: str) -> bool:
    """Whether it allows the tool outright, so that the tool's risk does not enter its decision."""
    return any(
        rule.decision == "allow" and rule.enforce and rule.concerns(name)
        for rule in baseline.rules
        if not (rule.when or rule.effect or rule.tags or rule.agents)
    )


def _with_schema(tool: Tool, schema: dict[str, Json]) -> Tool:
    assert tool.handler
    metadata: dict[str, Any] = {name: getattr(tool, name) for name in DEFAULTS} | {
        "risk": tool.profile.declared_risk
    }
    copy = Tool.from_schema(tool.name, input_schema=schema, handler=tool.handler.function, **metadata)
    for attach, hook in (
        *((copy.check, check) for check in tool.checks),
        (copy.preview, tool.previewer),
        (copy.postcondition, tool.confirmer),
        (copy.undo, tool.undoer),
        (copy.reconcile, tool.reconciler),
    ):
        if hook:
            attach(hook.function)
    return copy
