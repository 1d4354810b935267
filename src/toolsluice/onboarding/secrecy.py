"""What may be written into a policy, which people commit and share."""

import re
from collections.abc import Sequence
from itertools import pairwise

from toolsluice.output.masking import Masker
from toolsluice.output.names import names_credential

_TELLING = re.compile(r"(?i)(?:^|[^a-z])(?:key|pat|auth|pin|pass|pw|dsn|salt|bearer|header|sig|hook)s?$")
_RUN = re.compile(r"[A-Za-z0-9+=]{16,}|[0-9A-Fa-f-]{32,}")
_LOGIN_OR_QUERY = re.compile(r"://(?:[^/@\s]*:[^/@\s]*@|\S*\?\S*=)")
_LOGIN = re.compile(r"://(?!git@)[^/@\s]+@|^(?!npm:)[\w.-]+:[^/@\s]+@[A-Za-z]")
_DIGEST = re.compile(r"@sha256:\w+|(?<=\.git@)\w+")
_SHORT_OPTION = re.compile(r"-[pPkKt]")  # often a password, key or token; else a port, package or transport
_HARMLESS = re.compile(
    r"[\d.:]+(?:/tcp)?|stdio|sse|(?:streamable-?)?http|\.|(?:@[\w.-]+|~|\.*)/.*"
    r"|(?!.*(?:pass|secret|token)).*mcp.*"
)
_PASSWORD = re.compile(r"(?=\S*[A-Za-z0-9][!#$%^&*?])(?=\S*[0-9A-Z])(?=\S*[a-z])[^\s/]{6,}")
_LAUNCHING = re.compile(r"--[a-z-]+|-[A-Za-z]|run|dlx|tool|exec|.*\.(?:py|[cm]?js|ts|jar)")
_PLAIN = re.compile(
    r"(?i:true|false|yes|no|on|off|debug|info|warn|warning|error|development|production|utf-8)|\d?"
    r"|~?(?:/[\w.@ -]+)+/?|https?://[\w.:-]+(?:/[\w.-]{0,15})*"
)


def is_plain(name: str, value: str) -> bool:
    """Only a switch, a path or a bare address is known not to be a credential."""
    is_suspect = _is_telling(name) or _looks_secret(value) or _is_jumbled(value)
    return bool(_PLAIN.fullmatch(value)) and not is_suspect


def holds_secret(command: Sequence[str]) -> bool:
    """Whether the words of a command or a rule plainly hold one."""
    for before, word in zip(("", *command), command, strict=False):
        is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
        named = re.findall(r"([\w-]{1,100})[\"']?(?:=|: ?)[^\s/]", word)
        if _looks_secret(word) or (is_value and _is_telling(before)) or any(map(_is_telling, named)):
            return True
    line = " ".join(command)
    return Masker().text(line) != line


def may_hold_secret(command: Sequence[str]) -> bool:
    """For a server's command, which is copied whole or not at all. Too wary for a rule: `mkdir -p a`."""
    for before, word in pairwise(command):
        is_value = before.startswith("-") and not word.startswith("-")
        option, value = (before, word) if is_value else (word[:2], word[2:])
        is_named = _SHORT_OPTION.fullmatch(option) and value and (is_value or not value.isalpha())
        if is_named and not _HARMLESS.fullmatch(value):
            return True
        if _PASSWORD.fullmatch(word) or _LOGIN.search(word) or _is_jumbled(word):
            return True
    return holds_secret(command)


def doubtful(command: Sequence[str]) -> list[int]:
    """The places of the words that only a person can tell from a password, counted from 1."""
    return [
        place
        for place, word in enumerate(command[1:], 2)
        if not (_LAUNCHING.fullmatch(word) or _HARMLESS.fullmatch(word) or _PLAIN.fullmatch(word))
    ]


def _is_telling(name: str) -> bool:
    return names_credential(name) or _TELLING.search(name) is not None


def _looks_secret(text: str) -> bool:
    runs = _RUN.findall(_DIGEST.sub("", text))
    is_random = any(len(re.findall(r"\d+|[A-Z]+", run)) >= 4 for run in runs)
    return is_random or _LOGIN_OR_QUERY.search(text) is not None or Masker().text(text) != text


def _is_jumbled(text: str) -> bool:
    """Digits and letters in turn, as in a short token. Folders often have such names, and do not count."""
    turns = re.findall(r"\d[A-Za-z]", _DIGEST.sub("", text))
    return len(turns) >= 3 and " " not in text and not text.startswith(("/", "~/", "./"))
