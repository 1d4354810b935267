"""Whether words ask to be told something or for a change, and for which change."""

import re
from typing import NamedTuple

from toolsluice.routing.words import IGNORED, LISTS, any_chinese, folded, senses, stem

READ = "=read"
GRAVE = frozenset({"=delete", "=cancel", "=stop", "=pay", "=refund"})

_IN_REQUESTS = senses(LISTS["changing"] | {"read": LISTS["asking"]})
_IN_TOOLS = _IN_REQUESTS | senses({"read": LISTS["fetching"]})
_JOINING = set(LISTS["joining"].split())
_PIECE = re.compile(
    rf"[a-z]{{1,40}}|[,;:.?!。、\n](?!(?<=\.)[a-z0-9])|{any_chinese([*_IN_TOOLS, *_JOINING])}"
)


class Asked(NamedTuple):
    verbs: set[str]  # by their sense. After one that reads, none counts: "show the deleted files" only reads
    openers: set[str]  # the first word of each clause, which may be a verb that no list has


def asked_for(request: str) -> Asked:
    asked = Asked(set(), set())
    is_start, only_reads = True, False
    for piece in _PIECE.findall(folded(request)):
        if piece in _JOINING or not piece.isalpha():
            is_start, only_reads = True, False
        elif not only_reads:
            if is_start and piece not in IGNORED:
                asked.openers.add(stem(piece))
                is_start = False
            if verb := _IN_REQUESTS.get(stem(piece)):
                asked.verbs.add(verb)
                only_reads = verb == READ
    return asked


def own_verbs(name: str, description: str) -> set[str]:
    """The words with which a tool's description and name open, unless the name has its verb further on."""
    texts = [description[:40]] if _verbs(name) else [description[:40], name]
    return {stem(word) for text in texts for word in _PIECE.findall(folded(text))[:1]}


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
