"""OpenCode's path patterns, in which `*` and `?` also match a `/`."""

import math
import re
from itertools import islice, product

from toolsluice.effects.credentials import is_credential_name
from toolsluice.policy.importers.draft import usable

_MAX_FORMS = 64


def narrowed_paths(pattern: str) -> list[str]:
    """Patterns that, matched exactly, take in no path that `pattern` does not."""
    names = pattern.removeprefix("/").split("/")
    if {"", ".", ".."} & set(names) or pattern != pattern.strip():
        return []
    choices = _choices(pattern, generous=False)
    last = names[-1]
    if not (re.search(r"[*?\[{]|\w\.\w+$", last) or is_credential_name(last)):
        # A plain name would also cover all that is under it, if it turned out to be a folder.
        if not last[-1].isalnum():
            return []
        choices[-1] = (f"[{last[-1]}]",)
    forms = map("".join, islice(product(*choices), _MAX_FORMS))
    return [form for form in map(_placed, forms) if usable("read", form)]


def widened_paths(pattern: str) -> list[str]:
    """Patterns that, matched generously, take in every path that `pattern` does."""
    choices = _choices(pattern, generous=True)
    if pattern != "*" and math.prod(map(len, choices)) <= _MAX_FORMS:
        forms = [_placed("".join(chosen)) for chosen in product(*choices)]
        if all(usable("read", form) for form in forms):
            return [form if "/" in form else f"./{form}" for form in forms]
    return ["/**"]


def _choices(pattern: str, *, generous: bool) -> list[tuple[str, ...]]:
    """For each character, the globs that together mean the same."""
    choices: list[tuple[str, ...]] = []
    for before, char, after in zip("/" + pattern, pattern, [*pattern[1:], ""], strict=False):
        if char == "*":
            choices.append(_star(before, after, generous))
        elif char == "?":
            choices.append(("?", "/") if generous else ("?",))
        else:
            choices.append(("\\" * (char in "[{") + char,))
    return choices


def _star(before: str, after: str, generous: bool) -> tuple[str, ...]:
    if before == "/":
        return ("**",) if not after or (generous and after == "/") else ("**/*",)
    if after in ("", "/"):
        return ("*",) if generous and not after else ("*/**",)
    return "*", "*/**/*"


def _placed(form: str) -> str:
    """Keep a first character from meaning what it does not mean to OpenCode."""
    is_home = form == "~" or form.startswith("~/")
    return f"./{form}" if form.startswith(("!", "$", "~", " ")) and not is_home else form
