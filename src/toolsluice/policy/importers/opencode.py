"""OpenCode's `permission` (version 1) and `permissions` (version 2).

There the last match wins. Here the strictest does, so each deny and ask gets the milder rules that follow
it as exceptions.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from toolsluice.policy.importers import commands
from toolsluice.policy.importers.draft import EDIT_TOOLS, READ_TOOLS, SHELL_TOOLS, Draft, Scope
from toolsluice.policy.importers.opencode_config import Entry, read_config
from toolsluice.policy.importers.opencode_paths import narrowed_paths, widened_paths
from toolsluice.policy.importers.wildcards import QUESTION_MARK, fits, matching, whole
from toolsluice.policy.layers import TOOL_NAME
from toolsluice.policy.model import VERDICTS, covers
from toolsluice.policy.patterns import EffectKey


class _Action(NamedTuple):
    tools: tuple[str, ...]
    field: str | None = None  # the argument that its patterns match
    reads: bool = False  # allowed in the workspace already; beyond it, external_directory decides


_ACTIONS = {
    "read": _Action(("Read", "NotebookRead"), reads=True),
    "edit": _Action(EDIT_TOOLS),
    "glob": _Action(("Glob",), "pattern", reads=True),
    "grep": _Action(("Grep",), "pattern", reads=True),
    "list": _Action(("LS",), reads=True),
    "webfetch": _Action(("WebFetch",), "url"),
    "websearch": _Action(("WebSearch",), "query"),
    # The names under which the plugin reports them.
    "task": _Action(("Agent",), "subagent_type"),
    "skill": _Action(("Skill",), "name"),
    "question": _Action(("AskUserQuestion",)),
    "todowrite": _Action(("TodoWrite",)),
}
_OUTSIDE = "external_directory"


def carry_over(text: str, path: str, draft: Draft) -> None:
    config = read_config(text, draft)
    draft.note("OpenCode's defaults", "not imported. What no rule allows asks, or is left to the host.")
    _Importer(draft, config.shell, ()).run(config.entries)
    for agents, entries in config.by_agent.items():
        _Importer(draft, config.shell, agents).run(entries)
        draft.note(
            f"agent {agents[0]}",
            "its rules hold in sessions of that agent, and cannot loosen those for all agents.",
        )


class _Importer:
    def __init__(self, draft: Draft, shell: str, agents: tuple[str, ...]) -> None:
        self.draft = draft
        self.shell = shell
        self.agents = agents

    def run(self, entries: Sequence[Entry]) -> None:
        def of(action: str) -> list[Entry]:
            return _live([entry for entry in entries if fits(action, entry.action)])

        self._commands(of(self.shell))
        self._files("read", _ACTIONS["read"], of("read"))
        self._files("write", _ACTIONS["edit"], of("edit"))
        self._outside(of(_OUTSIDE))
        actions = dict(_ACTIONS)
        if self.shell == "shell":  # version 2
            actions |= {"subagent": actions["task"], "skill": _Action(("Skill",))}
            del actions["task"]
        for name in (entry.action for entry in entries if TOOL_NAME.fullmatch(entry.action)):
            if name not in (*actions, self.shell, _OUTSIDE):
                actions[name] = _Action((name,))
        for name in list(actions)[2:]:
            self._tool(actions[name], of(name))
        handled = [*SHELL_TOOLS, *(tool for action in actions.values() for tool in action.tools)]
        self._globs([entry for entry in entries if not TOOL_NAME.fullmatch(entry.action)], handled)

    def _scope(self, entry: Entry, key: EffectKey | None = None, tools: tuple[str, ...] = ()) -> Scope:
        agents = self.agents[:1] if entry.decision == "allow" else self.agents
        return Scope(entry.decision, key, tools, agents=agents)

    def _commands(self, entries: list[Entry]) -> None:
        def narrow(pattern: str) -> list[str]:
            return list(filter(None, [commands.narrowed(pattern, QUESTION_MARK)]))

        allowed = []
        for entry, exceptions in self._with_exceptions(entries, narrow):
            if entry.decision == "allow":
                allowed += narrow(entry.resource)
                self.draft.add(self._scope(entry, "run"), narrow(entry.resource))
                if not narrow(entry.resource):
                    self.draft.unfit(str(entry), "allow", f"{commands.NOT_ONE_COMMAND}, or has a ?")
                elif "*" in entry.resource.rstrip("*"):
                    self.draft.note(f"allow {entry}", "narrowed: a * before the end stays within one word.")
            elif entry.resource == "*" and not exceptions:
                self.draft.add(self._scope(entry), SHELL_TOOLS)
            else:
                scope = self._scope(entry)._replace(exceptions=exceptions)
                commands.restrict(self.draft, scope, str(entry), entry.resource, QUESTION_MARK)
        commands.note_other_effects(self.draft, allowed)

    def _files(self, key: EffectKey, action: _Action, entries: list[Entry]) -> None:
        for entry, exceptions in self._with_exceptions(entries, narrowed_paths):
            if entry.decision == "allow":
                self._allow_files(key, action, entry)
            elif entry.resource == "*" and not exceptions:
                self.draft.add(self._scope(entry), action.tools)
            else:
                # A rule on particular files is worth having for every tool. One on all files is not.
                scope = self._scope(entry, key, action.tools if entry.resource == "*" else ())
                self.draft.add(scope._replace(exceptions=exceptions), widened_paths(entry.resource))

    def _allow_files(self, key: EffectKey, action: _Action, entry: Entry) -> None:
        patterns = narrowed_paths(entry.resource)
        if not patterns:
            self.draft.unfit(str(entry), "allow", "no path that OpenCode checks has that form")
        elif patterns[0].startswith(("/", "~/")):
            self.draft.unfit(str(entry), "allow", "outside the project it depends on external_directory")
        elif not (action.reads and entry.resource == "*"):
            self.draft.add(self._scope(entry, key, action.tools), patterns)

    def _outside(self, entries: list[Entry]) -> None:
        def narrow(pattern: str) -> list[str]:
            is_folder = re.fullmatch(r"(?:~?/[^?]*)?\*", pattern)
            return (["/**"] if pattern == "*" else narrowed_paths(pattern)) if is_folder else []

        for entry, exceptions in self._with_exceptions(entries, narrow):
            if entry.decision != "allow":
                for key in ("read", "write"):
                    scope = self._scope(entry, key)._replace(exceptions=("./**", *exceptions))
                    self.draft.add(scope, widened_paths(entry.resource))
            elif patterns := narrow(entry.resource):
                self.draft.add(self._scope(entry, "read", READ_TOOLS), patterns)
                self.draft.note(f"allow {_OUTSIDE} {entry.resource}", "narrowed to reads. Writes there ask.")
            else:
                self.draft.unfit(str(entry), "allow", "it is not an absolute folder followed by *")

    def _tool(self, action: _Action, entries: list[Entry]) -> None:
        value = f"args.{action.field}"
        for entry, exceptions in self._with_exceptions(entries, lambda pattern: [pattern]):
            scope = self._scope(entry)
            if entry.decision == "allow" and action.reads:
                continue
            if entry.resource == "*" and not exceptions:
                self.draft.add(scope, action.tools)
            elif action.field is None:
                self.draft.add(scope, () if entry.decision == "allow" else action.tools)
                self.draft.unfit(str(entry), entry.decision, "that tool's patterns have no counterpart here")
            else:
                test = matching(value, _either([entry.resource]))
                test += f" && !{matching(value, _either(exceptions))}" if exceptions else ""
                when = (
                    f"has({value}) && {test}" if entry.decision == "allow" else f"!has({value}) || ({test})"
                )
                self.draft.add(scope._replace(when=when, name=str(entry)), action.tools)

    def _globs(self, entries: list[Entry], handled: list[str]) -> None:
        """Rules such as `mymcp_*`, for the tools that no rule names exactly."""
        for place, entry in enumerate(entries):
            if entry.decision == "allow" and (entry.resource != "*" or "?" in entry.action):
                continue  # for the tools that are known, it has been dealt with
            later = [e for e in entries[place + 1 :] if e.resource == "*" and "?" not in e.action]
            later = [other for other in later if not other.guessed]
            if any(other.action in ("*", entry.action) for other in later):
                continue
            glob = entry.action.replace("?", "*")
            spared = [tool for tool in handled if covers((glob,), tool)]
            spared += [other.action for other in later if _milder(other, entry)]
            self.draft.add(self._scope(entry)._replace(exceptions=tuple(spared)), [glob])
            if entry.resource != "*":
                self.draft.unfit(str(entry), entry.decision, "other tools' patterns have no counterpart here")

    def _with_exceptions(
        self, entries: list[Entry], narrow: Callable[[str], list[str]]
    ) -> Iterator[tuple[Entry, tuple[str, ...]]]:
        narrowed = {entry: narrow(entry.resource) for entry in entries}
        for place, entry in enumerate(entries):
            milder = [e for e in entries[place + 1 :] if _milder(e, entry) and _may_overlap(e, entry)]
            for other in milder:
                if not narrowed[other]:
                    self.draft.note(f"{other.decision} {other}", "makes no exception to the rules before it.")
            yield entry, tuple(dict.fromkeys(pattern for other in milder for pattern in narrowed[other]))


def _live(entries: list[Entry]) -> list[Entry]:
    """Without those that a later rule replaces altogether."""
    last = {entry.resource: place for place, entry in enumerate(entries) if not entry.guessed}
    start = last.get("*", 0)
    return [entry for place, entry in enumerate(entries) if place >= max(start, last.get(entry.resource, 0))]


def _milder(one: Entry, other: Entry) -> bool:
    return not one.guessed and VERDICTS.index(one.decision) < VERDICTS.index(other.decision)


def _may_overlap(one: Entry, other: Entry) -> bool:
    first, second = (re.split(r" ?\*|\?", entry.resource, maxsplit=1)[0] for entry in (one, other))
    return first.startswith(second) or second.startswith(first)


def _either(patterns: Sequence[str]) -> str:
    """A last ` *` is optional."""
    return whole([*patterns, *(p.removesuffix(" *") for p in patterns if p.endswith(" *"))], QUESTION_MARK)
