"""The half of a decision that no argument can change: who asks, for which tool, under which rules."""

from typing import NamedTuple

from toolsluice.policy.decision import Decision, Finding, Level, denial
from toolsluice.policy.model import MODES, Layer, Mode, Policy, Rule, covers
from toolsluice.tools.profile import Profile
from toolsluice.user import User
from toolsluice.values import Json

NOBODY: Json = {"id": None, "roles": [], "tenant": None, "attrs": {}}
_UNENFORCED = Rule("enforce = false", "allow", "a file with enforce = false")


class Principal(NamedTuple):
    agents: tuple[str, ...]  # the ancestors, oldest first, then the agent itself
    user: User | None = None
    mode: Mode | None = None


class View(NamedTuple):
    """One file's view of a tool: its rules whose `tool`, `tags` and `agent` match."""

    tool: Profile
    mode: Mode
    rules: tuple[Rule, ...]
    enforce: bool = True

    def unnamed(self) -> bool:
        """Whether a critical call is still waiting for an ask rule that names the tool exactly."""
        return not any(rule.decision == "ask" and self.tool.name in rule.tools for rule in self.rules)


class Standing(NamedTuple):
    """Worked out once for each session and tool, and handed to `decide`."""

    agents: tuple[str, ...]
    user: Json
    barred: Decision | None  # set if no call of this tool could ever run; the tool is then hidden
    enforced: tuple[View, ...]
    trial: tuple[View, ...]  # the views with everything enforced; empty if they are the same


def standing(policy: Policy, who: Principal, tool: Profile) -> Standing:
    settings = policy.tools.get(tool.name)
    every_tag = tool.tags | settings.tags if settings else tool.tags
    trial = tuple(_view(layer, who, tool, every_tag) for layer in policy.layers)
    enforced = tuple(_enforced(view, layer, who) for view, layer in zip(trial, policy.layers, strict=True))

    barred = None
    if outside := next(filter(None, (_outside(layer, who, tool.name) for layer in policy.layers)), None):
        barred = denial("not_permitted", outside)
    elif never := next(filter(None, map(_never, enforced)), None):
        barred = Decision("deny", "denied", (never,))
    user = who.user.as_json() if who.user else NOBODY
    return Standing(who.agents, user, barred, enforced, () if trial == enforced else trial)


def critical_bar(view: View) -> str | None:
    """Why a critical call cannot even be asked for."""
    if view.unnamed():
        return "a critical call is denied until an ask rule names its tool exactly"
    if "production" in view.tool.tags and not view.tool.has_preview:
        return "a production tool needs a preview"
    return None


def said_by(rule: Rule) -> str:
    verb = {"allow": "allows this", "ask": "asks for approval", "deny": "denies this"}[rule.decision]
    return f"{rule.title} {verb}: {rule.reason}" if rule.reason else f"{rule.title} {verb}"


def _outside(layer: Layer, who: Principal, tool: str) -> str | None:
    """Why the tool is outside what this file lets the agent, its ancestors, the user or the tenant use."""
    for depth, name in enumerate(who.agents if layer.agents else (), 1):
        agent = layer.agents.get(name)
        if agent is None:
            return f'{layer.name} lists agents, and "{name}" is not among them'
        if not covers(agent.tools, tool):
            return f'{tool} is not among the tools of agent "{name}"'
        if depth < len(who.agents) and not covers(agent.delegate, tool):
            return f'agent "{name}" may not delegate {tool}'
    roles, tenant = (who.user.roles, who.user.tenant) if who.user else (frozenset(), None)
    user = f'user "{who.user.id}"' if who.user else "a session without a user"
    if layer.roles and not any(covers(layer.roles.get(role, ()), tool) for role in roles):
        return f"{user} has no role that may use {tool}"
    if layer.tenants and not covers(layer.tenants.get(tenant or "", ()), tool):
        return f"{user} has no tenant that may use {tool}"
    return None


def _view(layer: Layer, who: Principal, tool: Profile, every_tag: frozenset[str]) -> View:
    if settings := layer.tools.get(tool.name):
        tool = settings.applied_to(tool)

    def concerns(rule: Rule) -> bool:
        # A restriction also reaches descendants, and tags that an extending file adds. A permission does not.
        agents, tags = (who.agents[-1:], tool.tags) if rule.decision == "allow" else (who.agents, every_tag)
        return (
            (not rule.tools or covers(rule.tools, tool.name))
            and (not rule.tags or not rule.tags.isdisjoint(tags))
            and (not rule.agents or any(covers(rule.agents, agent) for agent in agents))
        )

    asked = who.mode or layer.mode
    mode = asked if layer.mode == "default" else max(asked, layer.mode, key=MODES.index)
    return View(tool, mode, tuple(filter(concerns, layer.rules)))


def _enforced(view: View, layer: Layer, who: Principal) -> View:
    if not layer.enforce:
        return View(view.tool, who.mode or "default", (_UNENFORCED,), enforce=False)
    return view._replace(rules=tuple(rule for rule in view.rules if rule.enforce))


def _never(view: View) -> Finding | None:
    for rule in view.rules:
        if rule.decision == "deny" and rule.when is None and rule.effect is None:
            return Finding(Level.DENY, said_by(rule), rule)
    if view.mode == "plan" and not view.tool.read_only and not view.tool.effects_only:
        return Finding(Level.DENY, "plan mode permits only reads")
    if view.enforce and view.tool.risk == "critical" and (bar := critical_bar(view)):
        return Finding(Level.DENY, bar)
    return None
