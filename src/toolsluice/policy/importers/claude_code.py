"""The `permissions` of a Claude Code settings file."""

import difflib
import os
import re
from typing import Any

from toolsluice.effects.coding import CODING_TOOLS
from toolsluice.policy.importers import claude_paths, commands
from toolsluice.policy.importers.draft import EDIT_TOOLS, READ_TOOLS, SHELL_TOOLS, Draft, Scope, usable
from toolsluice.policy.importers.jsonc import as_list, as_object, as_text, read_settings
from toolsluice.policy.importers.wildcards import fits, matching, whole
from toolsluice.policy.model import VERDICTS, Verdict

_RULE = re.compile(r"([A-Za-z0-9_.*-]{1,128})\s*(?:\((.*)\))?", re.DOTALL)
_PARAMETER = re.compile(r"([A-Za-z_]\w*)\s*:\s*(.*)", re.DOTALL | re.ASCII)
_SHELL_PARAMETERS = ("timeout", "description", "run_in_background", "dangerouslyDisableSandbox")
_FAMILIES = {"Bash": SHELL_TOOLS, "Read": READ_TOOLS, "Edit": EDIT_TOOLS}
_FAMILIES |= dict.fromkeys(("Agent", "Task"), ("Agent", "Task"))  # its new name and its old one
_BY_LOWER_CASE = {name.lower(): name for name in (*CODING_TOOLS, *_FAMILIES)}
_NOT_PARAMETERS = (("WebFetch", "domain"), ("WebFetch", "http"), ("WebFetch", "https"))
_FIRST_AGENT = "general-purpose"  # the one that runs when a call names none
# Claude Code looks through these or always prompts. Here, allowing one would allow every program behind it.
_OPEN_WRAPPER = re.compile(
    r"(?:timeout|time|nice|nohup|stdbuf|command|builtin|noglob|xargs|watch|setsid|ionice|flock)\*?"
    r"(?: +[-\d]\S*)* +\*.*"
)
_MODES = {
    "plan": 'it only says how a session starts. For plan mode at all times, add mode = "plan".',
    "dontAsk": "what no rule allows asks here. The hook leaves that to Claude Code, which still denies it.",
}


def carry_over(text: str, path: str, draft: Draft) -> None:
    settings = read_settings(text)
    if "permissions" not in settings:
        raise ValueError('it has no "permissions". Is it a Claude Code settings.json?')
    permissions = as_object(settings["permissions"], '"permissions"')
    importer = _Importer(draft, claude_paths.Paths(draft, _anchor(path)))
    for decision in reversed(VERDICTS):
        for number, rule in enumerate(as_list(permissions.get(decision, []), f"permissions.{decision}"), 1):
            importer.rule(decision, as_text(rule, f"item {number} of permissions.{decision}").strip())
    commands.note_other_effects(draft, importer.allowed_commands)
    _other_keys(permissions, draft, importer.paths)
    for key in ("hooks", "sandbox"):
        if settings.get(key):
            draft.note(key, "not imported. Keep it in Claude Code's settings.")


def _anchor(path: str) -> str:
    """What a leading `/` means in this file."""
    folder = os.path.realpath(os.path.dirname(os.path.abspath(path)))
    for own in (os.environ.get("CLAUDE_CONFIG_DIR"), "~/.claude"):
        if own and folder == os.path.realpath(os.path.expanduser(own)):
            return own if own.startswith("~") else claude_paths.literal(folder)
    return "."


def _other_keys(permissions: dict[str, Any], draft: Draft, paths: claude_paths.Paths) -> None:
    for key, value in permissions.items():
        if key == "additionalDirectories":
            for folder in as_list(value, "permissions.additionalDirectories"):
                paths.add_folder(as_text(folder, "each of permissions.additionalDirectories"))
        elif key in (*VERDICTS, "defaultMode", "//"):
            continue
        elif meant := difflib.get_close_matches(key.lower(), VERDICTS, 1):
            raise ValueError(f'permissions has the unknown key {key!r}. Did you mean "{meant[0]}"?')
        else:
            draft.note(f"permissions.{key}", "not imported. Keep it in Claude Code's settings.")
    mode = as_text(permissions.get("defaultMode", "default"), "permissions.defaultMode")
    if mode == "acceptEdits":
        paths.accept_edits()
    elif mode not in ("default", "manual"):
        why = _MODES.get(mode, "what no rule allows asks here. The hook leaves that to Claude Code.")
        draft.note(f"defaultMode {mode}", f"not imported: {why}")


class _Importer:
    def __init__(self, draft: Draft, paths: claude_paths.Paths) -> None:
        self.draft = draft
        self.paths = paths
        self.allowed_commands: list[str] = []

    def rule(self, decision: Verdict, rule: str) -> None:
        found = _RULE.fullmatch(rule)
        if found is None:
            if decision != "allow":
                raise ValueError(f"the {decision} rule {rule!r} is not of the form Tool or Tool(pattern).")
            self.draft.unfit(rule, decision, "it is not of the form Tool or Tool(pattern)")
            return
        tool, detail = _BY_LOWER_CASE.get(found[1].lower(), found[1]), (found[2] or "").strip()
        if re.fullmatch(r"mcp__(?:(?!__)[^*])+", tool):
            tool += "__*"
        if tool == "Cd":
            self.draft.note(f"{decision} {rule}", "left out, because it governs the /cd command, not a tool.")
        elif decision != "allow":
            self._restriction(decision, rule, tool, detail)
        elif tool.lower() == found[1].lower() and tool != found[1]:
            self.draft.unfit(rule, decision, f"Claude Code knows that tool only as {tool}")
        elif "*" in tool and not re.match(r"mcp__[^*]+?__", tool):
            self.draft.unfit(rule, decision, "Claude Code skips such a glob in an allow rule")
        else:
            self._permission(rule, tool, detail)

    def _permission(self, rule: str, tool: str, detail: str) -> None:
        draft, everything = self.draft, detail in ("", "*")
        if tool == "Bash":
            self._allow_command(rule, _command(detail or "*"))
        elif tool in ("Read", "Edit") and detail:
            self.paths.allow(rule, "read" if tool == "Read" else "write", detail)
        elif tool in EDIT_TOOLS and not detail:
            self.paths.allow_edits("/**", _FAMILIES.get(tool, (tool,)))
        elif tool in (*EDIT_TOOLS, *READ_TOOLS) and detail:
            draft.unfit(rule, "allow", "Claude Code consults path rules only on Read and Edit")
        elif tool in ("Monitor", "PowerShell"):
            draft.unfit(rule, "allow", "here a shell is allowed command by command, and only if it is bash")
        elif everything or (tool == "WebFetch" and _domain(detail) == "*"):
            draft.add(Scope("allow"), _FAMILIES.get(tool, (tool,)))
        elif tool == "WebFetch" and (host := _domain(detail)) and usable("host", host):
            draft.add(Scope("allow", "host", ("WebFetch",)), [host])
        elif tool in ("Agent", "Task"):
            self._on_argument(Scope("allow", name=rule), _FAMILIES[tool], "subagent_type", detail)
        else:
            draft.unfit(rule, "allow", "its pattern has no counterpart here")

    def _allow_command(self, rule: str, pattern: str) -> None:
        narrow = commands.narrowed(pattern)
        if narrow is None:
            self.draft.unfit(rule, "allow", commands.NOT_ONE_COMMAND)
        elif _OPEN_WRAPPER.fullmatch(narrow):
            self.draft.unfit(rule, "allow", "it would allow every program behind the wrapper")
        else:
            self.draft.add(Scope("allow", "run"), [narrow])
            self.allowed_commands.append(narrow)
            if "*" in pattern.rstrip("*"):
                self.draft.note(f"allow {rule}", "narrowed: a * before the end stays within one word.")

    def _restriction(self, decision: Verdict, rule: str, tool: str, detail: str) -> None:
        tools = _FAMILIES.get(tool, (tool,))
        parameter = _PARAMETER.fullmatch(detail)
        if parameter and tool in CODING_TOOLS and parameter[1] in CODING_TOOLS[tool].kinds:
            detail, parameter = (
                parameter[2],
                None,
            )  # Claude Code ignores this form; its writer did not mean that
        if tool in SHELL_TOOLS and parameter and parameter[1] not in _SHELL_PARAMETERS:
            parameter = None
        if parameter and (tool, parameter[1]) not in _NOT_PARAMETERS:
            self._on_argument(Scope(decision, name=rule), tools, parameter[1], parameter[2])
            if tool not in (*SHELL_TOOLS, *READ_TOOLS, *EDIT_TOOLS, "Agent", "Task", "Skill", "PowerShell"):
                return  # for those, the same text can also be a command, a path or a name
        self._restrict_detail(decision, rule, tool, detail)

    def _restrict_detail(self, decision: Verdict, rule: str, tool: str, detail: str) -> None:
        draft, tools = self.draft, _FAMILIES.get(tool, (tool,))
        if tool in (*READ_TOOLS, *EDIT_TOOLS) and detail:
            self.paths.restrict(decision, rule, "read" if tool in READ_TOOLS else "write", detail)
        elif detail in ("", "*") or (tool == "WebFetch" and _domain(detail) == "*"):
            draft.add(Scope(decision), tools)
            if decision == "deny" and tool in ("Read", "Edit"):  # these reach into commands as well
                self.paths.restrict(decision, rule, "read" if tool == "Read" else "write", "//**")
        elif tool in SHELL_TOOLS:
            commands.restrict(draft, Scope(decision), rule, _command(detail))
        elif tool == "WebFetch" and (host := _host_around(detail)):
            draft.add(Scope(decision, "host"), [host])
            if host != _domain(detail):
                draft.unfit(rule, decision, "it is not a plain domain", host)
        elif tool in ("Agent", "Task"):
            self._on_argument(Scope(decision, name=rule), tools, "subagent_type", detail)
        else:
            draft.add(Scope(decision), tools)
            draft.unfit(rule, decision, "its pattern has no counterpart here")

    def _on_argument(self, scope: Scope, tools: tuple[str, ...], field: str, value: str) -> None:
        test = matching(f"string(args.{field})", whole([value]))
        if field == "subagent_type" and fits(_FIRST_AGENT, value):
            self.draft.add(scope._replace(when=f"!has(args.{field}) || {test}"), tools)
        else:
            self.draft.add(scope._replace(when=f"has(args.{field}) && {test}"), tools)


def _command(detail: str) -> str:
    return detail[:-2].rstrip() + " *" if detail.endswith(":*") else detail


def _domain(detail: str) -> str | None:
    found = re.fullmatch(r"domain\s*:\s*([^/:\s]+?)\.?", detail)
    return found[1].lower() if found else None


def _host_around(detail: str) -> str | None:
    """The narrowest host pattern that takes in all that the rule may mean."""
    host = re.sub(r"^(?:domain\s*:\s*)?(?:\w+://)?", "", detail).partition("/")[0].lower().rstrip(".")
    host = re.sub(r"^.*\*[^.]*", "*", host)
    return host if host != "*" and usable("host", host) else None
