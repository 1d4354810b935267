"""Command patterns over raw text, as `run` patterns over words."""

import re
import shlex
from collections.abc import Iterable

from toolsluice.effects.shell.knowledge import Knowledge
from toolsluice.policy.importers.draft import SHELL_TOOLS, Draft, Scope, usable
from toolsluice.policy.importers.wildcards import matching, regex
from toolsluice.policy.patterns.commands import UNSEEN_PROGRAMS

# Words that the shell leaves alone, with wildcards only at the very end.
_PLAIN = re.compile(r"(?:[\w./:@%+,=~-]+ +)*[\w./:@%+,=~-]*\**")
_TOUCHING_ROLES = {"write", "edit", "delete", "folder", "move", "into", "url", "host", "remote"}

NOT_ONE_COMMAND = "it is not the words of one command"


def narrowed(pattern: str, wildcards: str = "*") -> str | None:
    """A `run` pattern that matches nothing that `pattern` does not."""
    pattern = pattern.strip()
    if not usable("run", pattern) or ("?" in wildcards and "?" in pattern):
        return None
    if pattern == "*" or pattern.endswith(" *"):
        return pattern
    if pattern.endswith("*"):
        return None if pattern.endswith("\\*") else f"{pattern} *"
    *words, last = shlex.split(pattern)
    return shlex.join([*words, "**"]) if last == "*" else pattern  # a quoted star is one word


def restrict(draft: Draft, scope: Scope, subject: str, pattern: str, wildcards: str = "*") -> None:
    """Add deny or ask rules that match all that `pattern` does."""
    pattern = pattern.strip()
    worded = re.sub(r"[^\S\n]", " ", pattern.replace("?", "*") if "?" in wildcards else pattern)
    if worded.endswith("*") and worded != "*" and not worded.endswith(" *"):
        worded += " *"
    fits = usable("run", worded)
    if fits:
        draft.add(scope._replace(key="run"), [worded])
    program = pattern.partition(" ")[0]
    if fits and _PLAIN.fullmatch(pattern) and program not in UNSEEN_PROGRAMS:
        if program.endswith("*") and program.rpartition("/")[2].strip("*"):  # `bin*` also takes in bin/tool
            draft.add(scope._replace(key="run"), [f"{program}/* *"])
        return
    # A star can stand for half of a quoted word, or an operator, so only the text itself can be trusted.
    restrict_text(draft, scope, subject, _anywhere(pattern, wildcards))


def restrict_text(draft: Draft, scope: Scope, subject: str, expression: str) -> None:
    when = f"has(args.command) && {matching('args.command', expression)}"
    draft.add(scope._replace(key=None, tools=(), exceptions=(), when=when, name=subject), SHELL_TOOLS)
    draft.unfit(subject, scope.decision, "whole words cannot say it", "any command line with that text in it")


def note_other_effects(draft: Draft, allowed: Iterable[str]) -> None:
    """Allowing a command allows neither the files that it writes nor the hosts that it reaches."""
    knowledge = Knowledge(())
    entries = (knowledge.entry(shlex.split(pattern)[0]) for pattern in allowed)
    programs = {
        entry.name
        for entry in entries
        if entry and _TOUCHING_ROLES & {entry.text("first"), entry.text("operands"), entry.text("last")}
    }
    if programs:
        draft.note(
            ", ".join(sorted(programs)),
            "allowed to run, but asks until a `write` or `host` rule allows what it touches.",
        )


def _anywhere(pattern: str, wildcards: str) -> str:
    text = pattern.removesuffix(" *")
    start, end = (r"\b" * (edge.isascii() and edge.isalnum()) for edge in (text[:1], text[-1:]))
    return start + r"\s+".join(regex(word, wildcards) for word in text.strip("*").split(" ") if word) + end
