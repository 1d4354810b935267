"""What may be written into a policy, which people commit and share."""

import re
from collections.abc import Sequence

from toolsluice.output.masking import Masker
from toolsluice.output.names import names_credential

_TELLING = re.compile(r"(?i)(?:^|[^a-z])(?:key|pat|auth|pin|pass|pw|dsn|salt|bearer|header|sig|hook)s?$")
_RUN = re.compile(r"[A-Za-z0-9+=]{16,}|[0-9A-Fa-f-]{32,}")
_LOGIN_OR_QUERY = re.compile(r"://(?:(?!git@)[^/@\s]+@|\S*\?\S*=)|^(?!npm:)[\w.-]+:[^/@\s]+@[A-Za-z]")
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
    return bool(_PLAIN.fullmatch(value)) and not (_is_telling(name) or _looks_secret(value))


def holds_secret(command: Sequence[str]) -> bool:
    """A command cannot be left with the client in part, so here a credential must be recognised."""
    for before, word in zip(("", *command), command, strict=False):
        is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
        named = re.findall(r"([\w-]{1,100})[\"']?(?:=|: ?)[^\s/]", word)
        if _looks_secret(word) or (is_value and _is_telling(before)) or any(map(_is_telling, named)):
            return True
        option, value = (before, word) if is_value else (word[:2], word[2:])
        is_optional = _SHORT_OPTION.fullmatch(option) and (is_value or not value.isalpha())
        if (is_optional and value and not _HARMLESS.fullmatch(value)) or _PASSWORD.fullmatch(word):
            return True
    line = " ".join(command)
    return Masker().text(line) != line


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
    bare = re.sub(r"@sha256:\w+|(?<=\.git@)\w+", "", text)
    is_random = any(len(re.findall(r"\d+|[A-Z]+", run)) >= 4 for run in _RUN.findall(bare))
    if not text.startswith(("/", "~/", "./")):  # folders often have generated names
        is_random |= len(re.findall(r"\d+(?=[A-Za-z])", bare)) >= 3 and " " not in bare
    return is_random or _LOGIN_OR_QUERY.search(text) is not None or Masker().text(text) != text
