"""BM25 over the tools that one session can see."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum, log

from toolsluice.routing.entry import Entry
from toolsluice.routing.words import Terms

_SATURATION, _LENGTH_PENALTY = 3.0, 0.5  # BM25's k1 and b
_HINT = 0.3  # of a word's weight


class Keywords:
    """A word that only one tool has is worth up to 1, however many tools there are."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._size = len(entries)
        self._usual_length = sum(entry.length for entry in entries) / max(self._size, 1) or 1
        postings: defaultdict[str, tuple[list[int], array[float]]] = defaultdict(lambda: ([], array("f")))
        for place, entry in enumerate(entries):
            damping = self._damping(entry)
            for term, count in entry.counts.items():
                places, strengths = postings[term]
                places.append(place)
                strengths.append(count / (count + damping))
        self._postings = dict(postings)

    def scores(self, request: Terms) -> dict[int, float]:
        """By place among the entries, for those that share a term with the request."""
        weights = dict.fromkeys(request.hints, _HINT) | dict.fromkeys(request.words, 1.0)
        scores: dict[int, float] = {}
        so_far = scores.get
        for term, weight in weights.items():
            if term in self._postings:
                places, strengths = self._postings[term]
                weight *= self._rarity(len(places)) / self._rarity(1)
                for place, strength in zip(places, strengths, strict=True):
                    scores[place] = so_far(place, 0.0) + weight * strength
        return scores

    def strength(self, entry: Entry, terms: Iterable[str]) -> float:
        """How much the tool is about these terms of its own, rare or not: up to 1 for each."""
        damping = self._damping(entry)
        return fsum(entry.counts[term] / (entry.counts[term] + damping) for term in terms)

    def _damping(self, entry: Entry) -> float:
        return _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * entry.length / self._usual_length)

    def _rarity(self, tools: int) -> float:
        # A few tools say little about how common a word is, so they are taken as part of a hundred more.
        return log((self._size + 101) / (tools + 0.5))
