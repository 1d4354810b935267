"""Patterns over raw text, where `*` is any characters, as conditions on an argument."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

QUESTION_MARK = "*?"  # the wildcards of a source in which `?` is any one character


def regex(pattern: str, wildcards: str = "*") -> str:
    """For RE2, and with no character that would end a raw string of CEL or a literal one of TOML."""
    pieces = []
    for char in re.sub(r"\*+", "*", pattern):
        if char in wildcards:
            pieces.append(".*" if char == "*" else ".")
        elif char in "\"'\\" or not char.isprintable():
            pieces.append(f"\\x{{{ord(char):x}}}")
        else:
            pieces.append("\\" * (char in ".+*?^$()[]{}|") + char)
    return "".join(pieces)


def whole(patterns: Iterable[str], wildcards: str = "*") -> str:
    regexes = [regex(pattern, wildcards) for pattern in patterns]
    return f"^{regexes[0]}$" if len(regexes) == 1 else f"^({'|'.join(regexes)})$"


def matching(value: str, expression: str) -> str:
    return f'{value}.matches(r"(?s){expression}")'


def fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))
