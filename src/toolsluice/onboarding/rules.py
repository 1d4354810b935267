"""The clients' own permission rules, which name a server's tools by names that the gateway will change."""

import os
import re
from collections.abc import Iterable, Iterator

from toolsluice.onboarding.clients import Config, claude_folder, claude_state, opencode_files, settings, short
from toolsluice.onboarding.secrecy import holds_secret
from toolsluice.policy.chain import read_text
from toolsluice.policy.importers import claude_code, opencode
from toolsluice.policy.importers.draft import Draft, Scope
from toolsluice.policy.layers import at
from toolsluice.policy.model import VERDICTS, Policy, Rule, Verdict, covers

_IMPORTERS = {"claude-code": claude_code.carry_over, "opencode": opencode.carry_over}
_OPENCODE_KEYS = {"permission", "permissions", "tools", "policies"}


class Rules(Draft):
    """`prefixes` has each carried server's prefix, by its client and its name there."""

    def __init__(self, project: str, clients: Iterable[str], prefixes: dict[tuple[str, str], str]) -> None:
        super().__init__()
        self._prefixes = prefixes
        self._limits: dict[str, list[tuple[Scope, str]]] = {}
        self.files: list[str] = []
        for self._client in clients:
            for path in _rule_files(self._client, project):
                with at(short(path)):
                    _IMPORTERS[self._client](read_text(path, "the rules"), path, self)
                self.files.append(path)

    def add(self, scope: Scope, patterns: Iterable[str]) -> None:
        patterns = list(patterns)
        if scope.key is None and scope.decision != "allow":
            self._limits.setdefault(self._client, []).extend((scope, pattern) for pattern in patterns)
        kept = []
        for pattern in patterns:
            if holds_secret([*pattern.split(), *(scope.name or "").split(), *scope.exceptions]):
                if scope.decision != "allow":
                    raise ValueError(f"a {scope.decision} rule seems to hold a credential. Take that out.")
                self.note("an allow rule", "left out, because it seems to hold a credential.")
            elif scope.key:
                kept.append(pattern)
            elif scope.decision == "allow" and "*" in pattern and not pattern.startswith("mcp__"):
                self.note(f"allow {pattern}", "left out, because it would reach every client's servers.")
            else:
                kept += [pattern, *self._renamed(scope, pattern)]
        super().add(scope, kept)

    def note(self, subject: str, text: str) -> None:
        super().note(
            "a rule that seems to hold a credential" if holds_secret(subject.split()) else subject, text
        )

    def lost(self, config: Config, server: str, tool: str, gated: str, policy: Policy) -> Verdict | None:
        """What the client or the hook says of this tool, and nobody will once it is called `gated`."""
        old, new = _stem(config.client, server) + tool, _stem(config.client, config.gateway_name) + gated
        rules = [rule for layer in policy.layers if layer.enforce for rule in layer.rules if rule.enforce]
        rules = [rule for rule in rules if rule.decision != "allow" and not (rule.effect or rule.tags)]
        for_the_hook = [
            (
                Scope(rule.decision, None, (), rule.exceptions, rule.agents, "when" if rule.when else None),
                pattern,
            )
            for rule in rules
            for pattern in rule.tools
        ]
        for scope, pattern in (*self._limits.get(config.client, ()), *for_the_hook):
            is_cut = covers((pattern,), old) and not (
                covers(scope.exceptions, old) or covers((pattern,), new)
            )
            if is_cut and not any(_takes_over(rule, scope) for rule in rules if rule.concerns(gated)):
                return scope.decision
        return None

    def limits(self, client: str, server: str) -> bool:
        """Whether a deny or ask rule might name one of this server's tools."""
        stem = _stem(client, server)
        starts = [pattern.partition("*")[0] for _, pattern in self._limits.get(client, ())]
        return any(start.startswith(stem) or stem.startswith(start) for start in starts)

    def _renamed(self, scope: Scope, pattern: str) -> Iterator[str]:
        for (client, server), prefix in self._prefixes.items():
            if client == self._client and pattern.startswith(stem := _stem(client, server)):
                tool = pattern.removeprefix(stem)
                if "*" not in tool or (scope.decision != "allow" and (prefix or tool[0] != "*")):
                    yield prefix + tool
                elif scope.decision == "allow":
                    self.note(f"allow {pattern}", "the gateway needs each tool by name, or a review.")


def switched_off(project: str) -> set[str]:
    """The servers that Claude Code was told not to start, which it notes outside their entries."""
    projects = settings(claude_state()).get("projects")
    projects = projects if isinstance(projects, dict) else {}
    tables = [projects.get(project), *map(settings, _claude_settings(project))]
    lists = [table.get("disabledMcpjsonServers") for table in tables if isinstance(table, dict)]
    lists += [table.get("disabledMcpServers") for table in projects.values() if isinstance(table, dict)]
    return {str(name) for names in lists if isinstance(names, list) for name in names}


def _takes_over(rule: Rule, scope: Scope) -> bool:
    is_narrower = (rule.when and not scope.when) or (rule.agents and not scope.agents)
    return not is_narrower and VERDICTS.index(rule.decision) >= VERDICTS.index(scope.decision)


def _stem(client: str, server: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", server)
    return f"{name}_" if client == "opencode" else f"mcp__{name}__"


def _claude_settings(project: str) -> list[str]:
    paths = [f"{project}/.claude/settings.json", f"{project}/.claude/settings.local.json"]
    return list({os.path.realpath(p): p for p in (f"{claude_folder()}/settings.json", *paths)}.values())


def _rule_files(client: str, project: str) -> Iterator[str]:
    if client == "claude-code":
        yield from (path for path in _claude_settings(project) if settings(path).get("permissions"))
    for _, path in opencode_files(project) if client == "opencode" else ():
        found = settings(path)
        groups = [found[key] for key in ("mode", "agent", "agents") if isinstance(found.get(key), dict)]
        tables = [found, *(table for group in groups for table in group.values())]
        if any(isinstance(table, dict) and table.keys() & _OPENCODE_KEYS for table in tables):
            yield path
