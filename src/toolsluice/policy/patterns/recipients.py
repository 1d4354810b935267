"""The patterns of `recipient` rules."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from toolsluice.effects.effect import Effect
from toolsluice.effects.hosts import ascii_name

_TELEPHONE = re.compile(r"\+?[0-9 ().*-]+")
_DOMAIN = re.compile(r"(?:\*\.)?(?:[\w-]+\.)+[^\W\d][\w-]*\.?")


class RecipientPatterns:
    def __init__(self, patterns: Sequence[str], *, generous: bool) -> None:
        self._generous = generous
        self._globs = tuple(glob for pattern in patterns for glob in _globs(pattern, generous))

    def matches(self, effect: Effect) -> bool:
        if not (self._generous or effect.allowable):
            return False
        forms = (effect.target, *effect.spellings) if self._generous else (effect.target,)
        # A pattern for handles, such as `#team-*`, must not allow an address that starts the same.
        return any(
            fnmatchcase(_plain(form), glob)
            for form in forms
            for glob in self._globs
            if self._generous or glob == "*" or ("@" in glob[1:]) == ("@" in form[1:])
        )

    def names(self, effect: Effect) -> bool:
        return _plain(effect.target) in self._globs


def _plain(text: str) -> str:
    return re.sub(r"[ ().-]", "", text) if _TELEPHONE.fullmatch(text) else text.lower()


def _globs(pattern: str, generous: bool) -> list[str]:
    text = _plain(pattern.strip()).replace("[", "[[]")
    try:
        if not text or re.search("[,;<>]", text):
            raise ValueError("write one address, with no display name")
        local, at, domain = text.rpartition("@")
        if local:
            return _addresses(local, domain, generous)
        # `example.org` and `@example.org` are everyone there, and may also be a handle.
        return [at + domain, *(_addresses("*", domain, generous) if _DOMAIN.fullmatch(domain) else ())]
    except ValueError as error:
        raise ValueError(f'the recipient pattern "{pattern}" cannot be used: {error}') from None


def _addresses(local: str, domain: str, generous: bool) -> list[str]:
    if domain == "*":
        return [f"{local}@*"]
    if domain.startswith("*."):
        return [f"{local}@*.{ascii_name(domain[2:])}"]
    name = ascii_name(domain)
    return [f"{local}@{name}", f"{local}@*.{name}"] if generous else [f"{local}@{name}"]
