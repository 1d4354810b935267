"""BM25 over the tools that one session can see.

A common term's scores are kept as one long integer, 16 bits for each tool. Adding two such integers adds
every tool's score at once, which gives the speed of numpy without its 70 MB.
"""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from math import ceil, fsum, log

from toolsluice.routing.entry import Entry
from toolsluice.routing.words import Terms

_SATURATION, _LENGTH_PENALTY = 3.0, 0.5  # BM25's k1 and b
_HINT = 0.3  # of a word's weight
_FULL = 0xFFFF
_UNIT = 1024  # the most that one term adds to a score
_MOST_TERMS = _FULL // _UNIT
_COMMON = 1 / 100  # of the tools


class Keywords:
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
        self.vocabulary = sum(map(str.isalpha, postings))
        self._packed: dict[tuple[str, int], int] = {}

    def scores(self, request: Terms) -> "array[int]":
        """One for each tool, on a scale that only this request has."""
        shares = dict.fromkeys(request.hints, _HINT) | dict.fromkeys(request.words, 1.0)
        weighed = [
            (term, self._weight(term, share)) for term, share in shares.items() if term in self._postings
        ]
        terms = nlargest(_MOST_TERMS, weighed, key=lambda pair: pair[1])
        stretch = _FULL // (
            sum(weight for _, weight in terms) or 1
        )  # so that the high bytes tell tools apart
        common = {term for term, _ in terms if len(self._postings[term][0]) > _COMMON * self._size}
        total = stretch * sum(self._pack(term, weight) for term, weight in terms if term in common)
        scores = array("H", total.to_bytes(2 * self._size, sys.byteorder))
        for term, weight in terms:
            if term not in common:
                self._add(scores, term, weight * stretch)
        return scores

    def strength(self, entry: Entry, terms: Iterable[str]) -> float:
        """How much the tool is about these terms of its own, rare or not: up to 1 for each."""
        damping = self._damping(entry)
        return fsum(entry.counts[term] / (entry.counts[term] + damping) for term in terms)

    def _pack(self, term: str, weight: int) -> int:
        if (term, weight) not in self._packed:
            scores = array("H", bytes(2 * self._size))
            self._add(scores, term, weight)
            self._packed[term, weight] = int.from_bytes(scores, sys.byteorder)
        return self._packed[term, weight]

    def _add(self, scores: "array[int]", term: str, weight: int) -> None:
        for place, strength in zip(*self._postings[term], strict=True):
            scores[place] += int(weight * strength)

    def _damping(self, entry: Entry) -> float:
        return _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * entry.length / self._usual_length)

    def _weight(self, term: str, share: float) -> int:
        # A few tools say little about how common a word is, so they are taken as part of a hundred more.
        among, having = self._size + 101, len(self._postings[term][0])
        return ceil(_UNIT * share * min(1, log(among / (having + 0.5)) / log(among / 1.5)))


def highest(scores: "array[int]") -> Iterator[int]:
    """The places of the scores, best first, down to those that are next to nothing."""
    high_bytes = scores.tobytes()[sys.byteorder == "little" :: 2]
    for level in range(255, 0, -1):
        places, place = [], high_bytes.find(level)
        while place >= 0:
            places.append(place)
            place = high_bytes.find(level, place + 1)
        if places:
            yield from sorted(places, key=scores.__getitem__, reverse=True)
