"""Finds rules that load, but do nothing or allow more than their writer is likely to mean."""

import re
import shlex
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

from toolsluice.effects.coding import CODING_TOOLS
from toolsluice.effects.credentials import is_credential
from toolsluice.effects.effect import Effect
from toolsluice.effects.protected import is_settings
from toolsluice.effects.shell.knowledge import Knowledge
from toolsluice.output.visible import visible
from toolsluice.policy.conditions import ConditionError
from toolsluice.policy.lint.breadth import readings, too_broad, whole_tools
from toolsluice.policy.lint.coverage import ANY, in_scope_of, samples
from toolsluice.policy.model import VERDICTS, Policy, Rule, covers
from toolsluice.policy.patterns import compile_patterns
from toolsluice.policy.patterns.commands import UNSEEN_PROGRAMS
from toolsluice.tools.profile import Profile

AdviceKind: TypeAlias = Literal["dead", "shadowed", "broad"]
_Rivals: TypeAlias = list[tuple[Rule, bool]]

_KINDS = {name: tuple(tool.kinds.values()) for name, tool in CODING_TOOLS.items() if tool.kinds}
_EFFECTS_OF_KIND = {
    "shell": ("run", "read", "write", "host"),
    "read_path": ("read",),
    "write_path": ("read", "write"),
    "url": ("host", "read"),
}


class Advice(NamedTuple):
    id: str  # "KIND:RULE", or "KIND:RULE:PATTERN", by their numbers; unique in one list
    rule: str  # its name
    kind: AdviceKind
    message: str  # one line, safe to print


def lint(policy: Policy, tools: Sequence[Profile] | None = None) -> list[Advice]:
    """Advice on the top file, in the order of its rules. `tools` is all that exist, if that is known."""
    linter, advice = _Linter(policy, tools), []
    for number, rule in enumerate(policy.layers[-1].rules, 1):
        for place, kind, message in linter.faults(rule):
            id = f"{kind}:{number}:{place}" if place else f"{kind}:{number}"
            advice.append(Advice(id, rule.name, kind, visible(f"{message}.")))
    return advice


class _Linter:
    def __init__(self, policy: Policy, tools: Sequence[Profile] | None) -> None:
        self.policy = policy
        self.knowledge = Knowledge(policy.command_files)
        self.tools = tools and [
            policy.tools[tool.name].applied_to(tool) if tool.name in policy.tools else tool for tool in tools
        ]

    def faults(self, rule: Rule) -> Iterator[tuple[int, AdviceKind, str]]:
        """At most one for the rule, or one for each of its patterns, numbered from 1."""
        if why := self._dead(rule):
            yield 0, "dead", f"It can never decide a call: {why}"
            return
        rivals = list(self._rivals(rule))
        if winner := self._winner(rule, rivals):
            yield 0, "shadowed", f"It changes nothing: {_wins(winner)}"
        elif baseline := self._unpermitted(rule):
            yield 0, "shadowed", f"It changes nothing: {baseline} must allow this too, and has no such rule"
        elif _unguarded(rule):
            yield 0, "broad", 'Its "when" fails, and so denies, on tools without that argument. Add "tool"'
        elif rule.effect is None and _is_open(rule) and (what := whole_tools(self.policy, rule)):
            yield 0, "broad", f"It allows {what}"
        else:
            for place, pattern in enumerate(rule.written, 1):
                if fault := self._pattern_fault(rule, pattern, rivals):
                    yield place, fault[0], f'{rule.effect} = "{pattern}" {fault[1]}'

    def _pattern_fault(self, rule: Rule, pattern: str, rivals: _Rivals) -> tuple[AdviceKind, str] | None:
        policy, generous = self.policy, rule.decision != "allow"
        assert rule.effect in ("run", "read", "write", "host", "recipient")
        alone = compile_patterns(
            rule.effect, [pattern], generous=generous, workspace=policy.workspace, home=policy.home
        )
        effects = samples(policy, rule, pattern)
        if rule.effect == "run" and (why := self._dead_command(pattern, generous)):
            return "dead", why
        if (
            rule.effect == "write"
            and not generous
            and effects
            and all(is_settings(e.target) for e in effects)
        ):
            return "dead", "allows nothing: no rule opens the files of the gate, its hosts or git's hooks"
        if pattern.strip() in rule.exceptions:
            return "dead", 'is also under "except"'
        # An allow that names a credential file or a private host does more than a broad one.
        vouches = any(_is_guarded(effect, policy.home) for effect in effects)
        for rival, is_later in rivals:
            copies = (samples(policy, rival, each) for each in rival.written if is_later)
            is_copy = any(all(map(alone.matches, copy)) for copy in copies)  # then that one is reported
            if is_copy or (rival.decision == "allow" and vouches):
                continue
            if rival.effect is None or (effects and all(map(rival.matches, effects))):
                return "shadowed", f"changes nothing: {_wins(rival)}"
        what = _is_open(rule) and too_broad(policy, self.knowledge, rule, pattern, alone)
        return ("broad", f"allows {what}") if what else None

    def _winner(self, rule: Rule, rivals: _Rivals) -> Rule | None:
        """A rule with no effect key that makes all of this one needless."""
        for rival, is_later in rivals:
            if rival.effect is None and (rival.decision != "allow" if rule.effect else not is_later):
                return rival
        return None

    def _dead(self, rule: Rule) -> str | None:
        if rule.when and not re.search(r"\b(?:args|user|agent)\b", rule.when.source):
            try:
                if not rule.when.holds({}, None, ""):
                    return 'its "when" is always false'
            except ConditionError:
                return None
        named = bool(rule.tools) and not any(re.search(r"[*?\[]", name) for name in rule.tools)
        if named and (why := self._dead_by_name(rule)):
            return why
        if self.tools is None or (self.policy.preset and not named and not rule.tags):
            return None  # a coding host has tools that nobody listed
        tools = [tool for tool in self.tools if rule.concerns(tool.name)]
        tools = [tool for tool in tools if not rule.tags or not rule.tags.isdisjoint(tool.tags)]
        if not tools and (rule.tags or (rule.tools and not self.policy.preset)):
            return 'no tool fits its "tool" and "tags"'
        if tools and rule.decision == "allow" and all(tool.risk == "critical" for tool in tools):
            return "its tools are critical, and so always ask"
        return None

    def _dead_by_name(self, rule: Rule) -> str | None:
        agents = self.policy.layers[-1].agents
        own = [agent for name, agent in agents.items() if not rule.agents or covers(rule.agents, name)]
        usable = any(covers(agent.tools, tool) for agent in own for tool in rule.tools)
        if own and not usable and rule.decision != "deny":  # a denial may be there in case the lists grow
            return "none of its agents has any of its tools"
        if rule.effect and self.policy.preset and all(name in _KINDS for name in rule.tools):
            settings = (self.policy.tools[name].kinds for name in rule.tools if name in self.policy.tools)
            kinds = [kind for name in rule.tools for kind in _KINDS[name]]
            if not any(settings) and not any(rule.effect in _EFFECTS_OF_KIND[kind] for kind in kinds):
                return f"none of its tools has a {rule.effect} effect"
        return None

    def _dead_command(self, pattern: str, generous: bool) -> str | None:
        program = shlex.split(pattern)[0]
        if program in UNSEEN_PROGRAMS:
            return f"matches nothing: rules see only the command behind {program}"
        levels = [] if generous else list(readings(self.knowledge, pattern))
        if levels and levels[-1].entry.has("protected") and levels[-1].remaining[:1] != [ANY]:
            is_info = set(levels[-1].arguments) <= set(levels[-1].entry.words("info"))
            return None if is_info else "allows nothing: the gate's own commands are always denied"
        for reading in levels:
            if any(role in ("code", "foreign") and value != "-" for role, value in reading.roles):
                return f"allows nothing: what {reading.entry.name} would run is opaque, and always asks"
        return None

    def _rivals(self, rule: Rule) -> Iterator[tuple[Rule, bool]]:
        """The rules that win over this one or do its work, and whether each might be a later copy of it."""
        top, after = self.policy.layers[-1], False
        for layer in self.policy.layers:
            for other in layer.rules if layer.enforce or layer is top else ():
                after = after or other is rule
                if other is rule or not other.enforce or not in_scope_of(other, rule):
                    continue
                if VERDICTS.index(other.decision) > VERDICTS.index(rule.decision):
                    yield other, False
                elif layer is top and _does_the_work(other, rule):
                    yield (
                        other,
                        after and rule.enforce and _does_the_work(rule, other) and in_scope_of(rule, other),
                    )

    def _unpermitted(self, rule: Rule) -> str | None:
        """A baseline with nothing to match the allow. Each file decides on its own."""
        for layer in self.policy.layers[:-1] if rule.decision == "allow" else ():
            allows = [other for other in layer.rules if other.decision == "allow" and other.enforce]
            if layer.enforce and not any(
                rule.effect is None or o.effect in (None, rule.effect) for o in allows
            ):
                return layer.name
        return None


def _does_the_work(other: Rule, rule: Rule) -> bool:
    """Whether `other` gives all that `rule` does, where both match."""
    if other.decision != rule.decision or (other.effect and rule.tools and not other.tools):
        return False  # with `tool`, an effect rule also covers the tool itself
    if rule.decision != "ask":
        return True
    needs = attrgetter("approvers", "approver_role", "self_approval", "expires")
    # Only an exact name unlocks a critical tool.
    return needs(rule) == needs(other) and set(rule.tools) <= set(other.tools)


def _is_open(rule: Rule) -> bool:
    return rule.decision == "allow" and rule.when is None


def _unguarded(rule: Rule) -> bool:
    if rule.when is None or rule.tools or rule.tags or rule.effect or rule.agents:
        return False
    return "args." in rule.when.source and not re.search(r"\bhas\(|\bin args\b", rule.when.source)


def _is_guarded(effect: Effect, home: str) -> bool:
    return bool(effect.guarded) or (effect.kind in ("read", "write") and is_credential(effect.target, home))


def _wins(rule: Rule) -> str:
    verb = {"allow": "already allows", "ask": "asks about", "deny": "denies"}[rule.decision]
    return f"{rule.title} {verb} all that it matches"
