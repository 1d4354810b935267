"""The patterns of `read` and `write` rules."""

import os
import re
from collections.abc import Sequence
from functools import cached_property, partial

from toolsluice.effects.credentials import is_credential_name
from toolsluice.effects.effect import Effect
from toolsluice.effects.globs import BELOW, alternatives, first_wild, is_literal, path_regex
from toolsluice.effects.links import expand_home, fold, inside, resolve, tidy


class PathPatterns:
    def __init__(self, patterns: Sequence[str], *, generous: bool, workspace: str, home: str) -> None:
        self._written = tuple(patterns)
        self._generous = generous
        self._workspace = resolve(workspace, "/")
        self._home = resolve(home, "/")
        self._covering: list[str] = []  # regular expressions for a path and all under it
        self._single: list[str] = []  # for a path alone
        self._naming: list[str] = []
        for pattern in patterns:
            try:
                for each in alternatives(_checked(pattern)):
                    self._add(each)
            except ValueError as error:
                raise ValueError(f'the path pattern "{pattern}" cannot be used: {error}') from None

    def matches(self, effect: Effect) -> bool:
        if not effect.target.startswith("/"):  # SQL reads and writes no path
            return False
        if not self._generous:
            regex = self._whole if effect.recursive else self._any
            return regex.fullmatch(effect.target) is not None
        if effect.names_only and effect.harmless:  # a listing of the workspace shows the same names
            return False
        if effect.ignores_case:
            return any(self._any_case.fullmatch(fold(form)) for form in (effect.target, *effect.spellings))
        return bool(self._any.fullmatch(effect.target)) or any(map(self._any.fullmatch, effect.spellings))

    def names(self, effect: Effect) -> bool:
        return _either(self._naming).fullmatch(effect.target) is not None

    def __reduce__(self) -> tuple[object, ...]:
        """A cached policy must follow links as they are when it is used."""
        again = partial(PathPatterns, generous=self._generous, workspace=self._workspace, home=self._home)
        return again, (self._written,)

    # Compiled on first use: the hook loads every rule for each call, and needs few of them.
    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return _either(self._covering)

    @cached_property
    def _any(self) -> re.Pattern[str]:
        return _either(self._covering + self._single)

    @cached_property
    def _any_case(self) -> re.Pattern[str]:
        regexes = self._covering + self._single
        return _either(regexes + [fold(regex) for regex in regexes if not regex.isascii()], re.IGNORECASE)

    def _add(self, pattern: str) -> None:
        text = expand_home(pattern, self._home)
        names = [name for name in text.split("/") if name not in ("", ".")]
        is_bare = "/" not in text.rstrip("/") and text.rstrip("/") not in ("", ".", "..")
        fixed = first_wild(names)
        if ".." in names[fixed:]:
            raise ValueError('".." cannot follow a wildcard')
        if self._generous and (is_bare or text.startswith("**/")):
            self._add_at_any_depth(names)
        start = os.path.join("/" if text.startswith("/") else self._workspace, *names[:fixed])
        wild = names[fixed:]
        for folder in self._forms(start):
            # Square brackets are also common in real names, such as app/[id]/page.tsx.
            for spelt in (wild, [name.replace("[", "\\[") for name in wild]):
                self._keep(re.escape(folder.rstrip("/")) + path_regex(spelt), names, text.endswith("/"))

    def _add_at_any_depth(self, names: list[str]) -> None:
        # The workspace's own name is not looked at: `build` must not deny all of /build/project.
        workspace = re.escape(self._workspace.rstrip("/"))
        start = f"(?:{workspace}(?![^/]))?+"
        self._covering.append(start + path_regex(["**", *names, "**"]))

    def _forms(self, start: str) -> set[str]:
        written = tidy(start)
        if self._generous:
            return {written, resolve(start, "/")}
        # An allow does not follow a link that the agent could have put there, or it could widen the rule.
        if inside(written, self._workspace):
            return {written}
        folder = "/"
        *parents, last = written.split("/")[1:]
        for name in parents:
            step = os.path.join(folder, name)
            folder = step if inside(folder, self._workspace) else resolve(step, "/")
        return {os.path.join(folder, last) if parents else resolve(written, "/")}

    def _keep(self, regex: str, names: list[str], is_folder: bool) -> None:
        last = names[-1] if names else ""
        covers = self._generous or is_folder or last == "**" or is_literal(last)
        kept, spelt = (self._covering, regex + BELOW) if covers else (self._single, regex)
        if spelt in kept:
            return
        kept.append(spelt)
        if is_literal(last) or any(is_credential_name(last.replace("*", fill)) for fill in ("", "x")):
            self._naming.append(regex)


def _either(regexes: list[str], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(regexes) or "(?!)", re.DOTALL | flags)


def _checked(pattern: str) -> str:
    pattern = pattern.strip()
    if not pattern:
        raise ValueError("it is empty")
    if pattern.startswith("!"):
        raise ValueError('"!" does not negate; write a rule with the other decision')
    if re.match(r"\$(?:HOME\b|PWD\b|\{|[A-Z_]+/)", pattern):
        raise ValueError('variables are not expanded; write "~" or a path from the workspace')
    if re.search(r"\\\w|\\\Z|\x00", pattern):
        raise ValueError('folders are separated by "/", and a backslash only escapes a wildcard')
    if re.match(r"~[\w.-]+/", pattern) and os.path.expanduser(pattern) == pattern:
        raise ValueError("there is no such user")
    return pattern
