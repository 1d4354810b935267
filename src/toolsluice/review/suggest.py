"""Proposes narrow allow rules from what people keep approving."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, cast

from toolsluice.effects.effect import Effect, EffectKind
from toolsluice.effects.links import inside
from toolsluice.output.masking import MARK
from toolsluice.policy.conditions import Condition, ConditionError
from toolsluice.policy.decision import Decision
from toolsluice.policy.model import Policy
from toolsluice.policy.patterns import EffectKey, compile_patterns
from toolsluice.review import conditions
from toolsluice.review.answers import answers
from toolsluice.review.rehearsal import Rehearsal
from toolsluice.review.replay import STAND_IN, Replayed, replay
from toolsluice.store.audit import Record
from toolsluice.store.store import Store
from toolsluice.tools.tool import Tool
from toolsluice.values import Arguments, Json, canonical

FAMILY = 3  # so many different files of one folder and ending make a pattern for them all

Rule: TypeAlias = dict[str, Json]  # the keys of a [[rules]] table
_Whose: TypeAlias = tuple[str, str]  # an agent and a tool

_NOT_LITERAL = re.compile(r"[*?\[\]{}\\$]|^[~!]|^\s|\s$")  # a pattern would read these as more than text


class Suggestion(NamedTuple):
    rule: Rule
    approvals: int
    free: tuple[str, ...] = ()  # arguments that the rule leaves open


class Suggestions(NamedTuple):
    rules: list[Suggestion]  # most approved first
    withheld: int  # rules left out because they would allow something that was once refused
    unread: Counter[str]  # approvals that could not be used, by cause


def suggest(
    rehearsal: Rehearsal, store: Store, at_least: int, *, since: float | None = None, agent: str | None = None
) -> Suggestions:
    """Only calls that the policy would still softly ask about count, so a rule is never proposed twice.

    `since` and `agent` choose among the approvals. A refusal counts whenever and whosever it was.
    """
    approved, refused = answers(store.audit.search())
    approved = [
        record for record in approved if record.time >= (since or 0) and agent in (None, record.agent)
    ]
    asked: list[tuple[Record, Tool, Decision]] = []
    unread: Counter[str] = Counter()
    for record in approved:
        replayed = replay(rehearsal, store, record)
        tool = rehearsal.tool(record.tool or "")
        if cause := _unusable(rehearsal, replayed):
            unread[cause] += 1
        elif tool and replayed.after and replayed.now == "ask":
            asked.append((record, tool, replayed.after))
    policy = rehearsal.policy
    found = [*_by_effect(policy, asked, at_least), *_by_arguments(policy, asked, at_least)]
    refusals = [replay(rehearsal, store, record) for record in refused] if found else []
    effects = {effect for refusal in refusals for effect in _refused_effects(refusal)}
    kept = [one for one in found if not _once_refused(policy, one.rule, effects, refused)]
    return Suggestions(sorted(kept, key=lambda one: -one.approvals), len(found) - len(kept), unread)


def _unusable(rehearsal: Rehearsal, replayed: Replayed) -> str | None:
    after = replayed.after
    if after is None or after.decision == "deny":
        return replayed.doubt
    # A stand-in that misses one of the call's effects would give a rule that leaves it open.
    missed = len(replayed.record.detail.get("effects", ())) > len(after.effects)
    return STAND_IN if missed and replayed.record.tool in rehearsal.stand_ins else None


def _rule(policy: Policy, whose: _Whose, **keys: str) -> Rule:
    agent, tool = whose
    return {"decision": "allow", **({"agent": agent} if policy.agents else {}), "tool": tool, **keys}


def _by_effect(
    policy: Policy, asked: list[tuple[Record, Tool, Decision]], at_least: int
) -> Iterator[Suggestion]:
    """Shell, file and fetch tools get a rule for one command, file or host, or for a family of files."""
    groups: dict[tuple[_Whose, str, str], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for record, tool, decision in asked:
        parts = (
            {finding.effect for finding in decision.findings if finding.level} if tool.effects_only else ()
        )
        for effect in parts:
            # Only what the person was shown: a glob or a link may lead elsewhere by now.
            if effect and str(effect) in record.detail["effects"] and (exact := _exact(policy, effect)):
                whose = (record.agent or "", tool.name)
                groups[whose, effect.kind, _family(effect, exact) or exact][exact].add(record.id)
    for (whose, key, family), members in sorted(groups.items()):
        patterns = {family: set().union(*members.values())} if len(members) >= FAMILY else members
        for pattern, calls in sorted(patterns.items()):
            if len(calls) >= at_least:
                yield Suggestion(_rule(policy, whose, **{key: pattern}), len(calls))


def _exact(policy: Policy, effect: Effect) -> str | None:
    """The pattern that allows this effect and no other, if there is one."""
    words = effect.words or (effect.target,)
    if effect.kind in ("opaque", "pay") or any(_NOT_LITERAL.search(word) or MARK in word for word in words):
        return None
    pattern = shlex.join(words) if effect.kind == "run" else effect.target
    if effect.kind in ("read", "write"):
        if effect.recursive or effect.names_only or os.path.isdir(pattern):  # it would cover all below
            return None
        pattern = os.path.relpath(pattern, policy.workspace) if inside(pattern, policy.workspace) else pattern
    literal = effect.kind == "run" or not _NOT_LITERAL.search(pattern)
    return (
        pattern if literal and effect.allowable and _matches(policy, effect.kind, pattern, [effect]) else None
    )


def _family(effect: Effect, exact: str) -> str | None:
    """`pytest tests/*.py` for `pytest tests/test_app.py`. Only for a folder within the workspace."""
    *command, path = effect.words if effect.kind == "run" else (exact,)
    found = re.fullmatch(r"((?:\w[\w.-]*/)+)\w[\w.-]*(\.\w+)", path)
    if not found or (effect.kind == "run" and not command):
        return None
    return f"{shlex.join(command)} {found[1]}*{found[2]}".lstrip()


def _by_arguments(
    policy: Policy, asked: list[tuple[Record, Tool, Decision]], at_least: int
) -> Iterator[Suggestion]:
    """Other tools get a condition. It allows a whole call, so it pins each argument that has effects."""
    groups: dict[tuple[_Whose, str], list[Arguments]] = defaultdict(list)
    tools: dict[str, Tool] = {}
    for record, tool, decision in asked:
        if tool.effects_only or any(e.kind in ("opaque", "pay") or not e.allowable for e in decision.effects):
            continue
        arguments = record.detail["arguments"]
        pinned = canonical([sorted(arguments), conditions.with_effects(tool, arguments)])
        if MARK not in pinned:
            groups[(record.agent or "", tool.name), pinned].append(arguments)
            tools[tool.name] = tool
    for (whose, _), calls in sorted(groups.items()):
        when, free = conditions.fitting(calls)
        is_open = free and len(free) == len(calls[0])  # it would allow the tool with any arguments
        if len(calls) >= at_least and not (is_open and tools[whose[1]].risk != "medium"):
            yield Suggestion(_rule(policy, whose, when=when), len(calls), free)


def _refused_effects(refusal: Replayed) -> Iterator[Effect]:
    """All that a person refused; of what the policy denied, only the parts that it named."""
    detail = refusal.record.detail
    listed, reasons = detail.get("effects"), detail.get("reasons", [])  # text, where the log cut them short
    parts = (text.partition(" ") for text in (listed if isinstance(listed, list) else ()))
    recorded = [Effect(cast(EffectKind, kind), target) for kind, _, target in parts]
    whole = detail["decision"] != "deny" or isinstance(reasons, str)
    for effect in (*recorded, *(refusal.after.effects if refusal.after else ())):
        if whole or any(reason.startswith(f"{effect}: ") for reason in reasons):
            yield effect


def _once_refused(policy: Policy, rule: Rule, effects: set[Effect], refused: list[Record]) -> bool:
    if "when" not in rule:
        key = list(rule)[-1]
        same_kind = [effect for effect in effects if effect.kind == key]
        return any(_matches(policy, key, rule[key], same_kind, generous=way) for way in (False, True))
    when = Condition(rule["when"])
    return any(_may_hold(when, one.detail.get("arguments")) for one in refused if one.tool == rule["tool"])


def _may_hold(when: Condition, arguments: Json) -> bool:
    try:
        return not isinstance(arguments, dict) or when.holds(arguments, None, "")
    except ConditionError:
        return True


def _matches(
    policy: Policy, key: str, pattern: str, effects: list[Effect], *, generous: bool = False
) -> bool:
    places = {"workspace": policy.workspace, "home": policy.home}
    try:
        patterns = compile_patterns(cast(EffectKey, key), [pattern], generous=generous, **places)
    except ValueError:
        return False
    return any(map(patterns.matches, effects))
