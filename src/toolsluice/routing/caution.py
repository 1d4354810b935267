"""Keeps a `high` or `critical` tool out of the results unless the request points at it."""

from collections.abc import Sequence
from typing import NamedTuple

from toolsluice.routing.entry import Entry
from toolsluice.routing.verbs import READ, Asked, is_verb

_FAINT = 0.3  # of the best score


class Hit(NamedTuple):
    entry: Entry
    score: float
    shared: set[str]  # the request's words that the tool has


def points_at(hit: Hit, hits: Sequence[Hit], asked: Asked) -> bool:
    """`hits` are the best matches, best first."""
    entry, verbs = hit.entry, asked.verbs
    if entry.change in verbs:  # "delete the file" is not about delete_user
        return not all(map(is_verb, hit.shared)) or not any(
            other.entry.change == entry.change and not all(map(is_verb, other.shared)) for other in hits
        )
    if hit.score < _FAINT * hits[0].score:
        return False
    if entry.change is None and not entry.is_grave:
        # Many such tools only read, and are `high` because nobody said so. They give way to a safe one.
        better = hits[: hits.index(hit)]
        return not any(not other.entry.is_risky and other.shared >= hit.shared != set() for other in better)
    if any(not is_verb(word) for word in entry.verbs & asked.openers):
        return True
    if verbs == {READ}:
        return False
    if entry.is_grave and entry.change and hit.shared <= entry.subject and not any(map(is_verb, hit.shared)):
        return False  # to name an order is not to ask for delete_order
    return not any(
        _serves(other.entry, verbs) and _explains(other, hit) for other in hits if other is not hit
    )


def _serves(entry: Entry, verbs: set[str]) -> bool:
    if entry.change:
        return entry.change in verbs
    return not entry.is_grave and (READ in verbs or not verbs)


def _explains(other: Hit, hit: Hit) -> bool:
    """Whether the other tool accounts for all that the request has in common with this one."""
    is_rival = other.score >= hit.score or hit.entry.is_grave
    return is_rival and other.shared >= hit.shared
