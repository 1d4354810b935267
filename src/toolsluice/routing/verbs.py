"""Whether words ask to be told something or for a change, and for which change."""

import re

from toolsluice.routing.words import LISTS, any_chinese, folded, senses, stem

READ = "=read"
GRAVE = frozenset({"=delete", "=cancel", "=stop", "=pay", "=refund"})

_IN_REQUESTS = senses(LISTS["changing"] | {"read": LISTS["asking"]})
_IN_TOOLS = _IN_REQUESTS | senses({"read": LISTS["fetching"]})
_JOINING = set(LISTS["joining"].split())
_PIECE = re.compile(
    rf"[a-z]{{1,40}}|[,;:.?!。、\n](?!(?<=\.)[a-z0-9])|{any_chinese([*_IN_TOOLS, *_JOINING])}"
)


def asked_for(request: str) -> set[str]:
    """A verb after one that reads does not count, in its clause: "show the deleted files" only reads."""
    verbs, is_open = set(), True
    for piece in _PIECE.findall(folded(request)):
        if piece in _JOINING or not piece.isalpha():
            is_open = True
        elif is_open and (verb := _IN_REQUESTS.get(stem(piece))):
            verbs.add(verb)
            is_open = verb != READ
    return verbs


def change_made_by(name: str, description: str) -> str | None:
    """None for a tool that seems only to read, or whose verb is not a known one."""
    opening = _verbs(description.lstrip().partition(" ")[0][:20])[:1]
    named = _verbs(name)[:1]
    found = [*named, *opening]
    return found[0] if found and READ not in found else None


def is_reading(word: str) -> bool:
    return _IN_TOOLS.get(word) == READ


def is_verb(word: str) -> bool:
    return word in _IN_TOOLS


def _verbs(text: str) -> list[str]:
    return [_IN_TOOLS[word] for word in map(stem, _PIECE.findall(folded(text))) if word in _IN_TOOLS]
