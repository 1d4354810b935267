"""Reads either version of OpenCode's configuration as one ordered list of rules."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolsluice.effects.coding import CODING_TOOLS
from toolsluice.policy.importers.draft import Draft
from toolsluice.policy.importers.jsonc import as_list, as_object, as_text, read_settings
from toolsluice.policy.layers import choice
from toolsluice.policy.model import DEFAULT_AGENT, VERDICTS, Verdict

MAX_RULES = 2_000  # each is compared with all that follow it

_SUBSTITUTION = re.compile(r"\{(?:env|file):[^{}]*\}")
_EDITING = ("write", "patch", "multiedit", "apply_patch")
_PATH_ACTIONS = ("read", "edit", "external_directory")
_PRESET_NAMES = {"ls": "list", "notebookread": "read", "notebookedit": "edit", "askuserquestion": "question"}
_OTHER_ACTIONS = ("list", "skill", "question", "todowrite")


class Entry(NamedTuple):
    action: str
    resource: str
    decision: Verdict
    guessed: bool = False  # wider than the file says, so it must not ease the rules before it

    def __str__(self) -> str:
        return f"{self.action} {self.resource}"


class Config(NamedTuple):
    shell: str  # what this version calls the action
    entries: list[Entry]
    by_agent: dict[tuple[str, ...], list[Entry]]


def read_config(text: str, draft: Draft) -> Config:
    settings = read_settings(text)
    agents = {
        name: as_object(table, f"{key}.{name}")
        for key in ("mode", "agent", "agents")
        for name, table in as_object(settings.get(key, {}), f'"{key}"').items()
    }
    keys = {key for table in (settings, *agents.values()) for key in table}
    if keys.isdisjoint(("permission", "permissions", "tools", "policies")):
        raise ValueError('it has no "permission" or "permissions". Is it an opencode.json?')
    if keys >= {"permission", "permissions"}:
        raise ValueError('it has both "permission" (version 1) and "permissions" (version 2). Keep one.')
    shell = "bash" if keys.isdisjoint(("permissions", "policies")) or "permission" in keys else "shell"

    def tidied(found: list[Entry]) -> list[Entry]:
        if len(found) > MAX_RULES:
            raise ValueError(f"it has more than {MAX_RULES:,} rules in one list.")
        return [entry for each in found if (entry := _tidied(each, shell, draft))]

    by_agent: dict[tuple[str, ...], list[Entry]] = {}
    for name, table in agents.items():
        if entries := tidied(list(_entries(table, f"agent {name}: "))):
            glob = re.sub(r"[\[?*]", r"[\g<0>]", as_text(name, "an agent's name").strip()) or "?"
            # A host that does not say which agent is calling gets the default one's restrictions.
            is_default = name == settings.get("default_agent", "build")
            by_agent[(glob, DEFAULT_AGENT) if is_default else (glob,)] = entries
    return Config(shell, tidied([*_entries(settings, ""), *_policies(settings, draft)]), by_agent)


def _entries(table: dict[str, Any], place: str) -> Iterator[Entry]:
    for tool, enabled in as_object(table.get("tools", {}), f"{place}tools").items():
        if not isinstance(enabled, bool):
            raise ValueError(f"{place}tools.{tool} must be true or false.")
        yield _entry(
            "edit" if tool in _EDITING else tool, "*", "allow" if enabled else "deny", f"{place}tools"
        )
    permission = table.get("permission", {})
    actions = {"*": permission} if isinstance(permission, str) else permission
    for action, rules in as_object(actions, f"{place}permission").items():
        where = f"{place}permission.{action}"
        for resource, decision in as_object({"*": rules} if isinstance(rules, str) else rules, where).items():
            yield _entry(action, resource, decision, where)
    for number, rule in enumerate(as_list(table.get("permissions", []), f"{place}permissions"), 1):
        where = f"{place}item {number} of permissions"
        rule = as_object(rule, where)
        yield _entry(rule.get("action"), rule.get("resource"), rule.get("effect"), where)


def _policies(settings: dict[str, Any], draft: Draft) -> Iterator[Entry]:
    """These deny after the rules have had their say."""
    for number, policy in enumerate(as_list(settings.get("policies", []), '"policies"'), 1):
        where = f"item {number} of policies"
        policy = as_object(policy, where)
        entry = _entry(policy.get("action"), policy.get("resource"), policy.get("effect"), where)
        if entry.action in ("tool.use", "tool.*", "*") and entry.decision == "deny":
            action, _, resource = entry.resource.partition(":")
            yield Entry(action, resource or "*", "deny")
        else:
            draft.note(f"the policy {entry}", "left out, because only denials of tool.use are imported.")


def _entry(action: object, resource: object, effect: object, place: str) -> Entry:
    decision = choice(f"{place}: the effect", as_text(effect, f"{place}: the effect"), VERDICTS)
    return Entry(
        as_text(action, f"{place}: the action"), as_text(resource, f"{place}: the resource"), decision
    )


def _tidied(entry: Entry, shell: str, draft: Draft) -> Entry | None:
    action, resource = _meant(entry.action, shell), re.sub(r"\*+", "*", entry.resource)
    if action == "doom_loop" or not re.fullmatch(r"[A-Za-z0-9_.*?-]{1,128}", action) or not resource.strip():
        draft.note(f"{entry.decision} {entry}", "left out, because it concerns no call of a tool.")
        return None
    if action != entry.action:
        draft.unfit(str(entry), entry.decision, f"this version calls that action {action}", action)
    if action in _PATH_ACTIONS:
        resource = re.sub(r"^(?:\$HOME|\{env:HOME\})(?=/|$)", "~", resource.replace("\\", "/"))
    is_exact = action == entry.action and not _SUBSTITUTION.search(resource)
    if _SUBSTITUTION.search(resource):
        resource = re.sub(r"\*+", "*", _SUBSTITUTION.sub("*", resource))
        draft.unfit(str(entry), entry.decision, "variables are not filled in", resource)
    if not is_exact and entry.decision == "allow":
        return None
    return Entry(action, resource, entry.decision, guessed=not is_exact)


def _meant(action: str, shell: str) -> str:
    """OpenCode ignores a name from another version or in other letters, but its writer meant something."""
    lower = action.strip().lower()
    if lower in ("bash", "shell", "monitor", "powershell"):
        return shell
    if lower in ("task", "subagent", "agent"):
        return "task" if shell == "bash" else "subagent"
    if lower in _EDITING:
        return "edit"
    is_known = lower in (*_PATH_ACTIONS, *_OTHER_ACTIONS, *_PRESET_NAMES, *map(str.lower, CODING_TOOLS))
    return _PRESET_NAMES.get(lower, lower) if is_known else action
