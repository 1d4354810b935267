"""A search among the tools that one session can see. No other tool has a part in it, not even in a count."""

import re
from collections.abc import Collection, Iterator, Sequence
from heapq import nlargest
from itertools import chain, islice
from math import log
from typing import TYPE_CHECKING

from toolsluice.routing.caution import Hit, points_at
from toolsluice.routing.entry import Entry
from toolsluice.routing.keywords import Keywords
from toolsluice.routing.verbs import asked_for
from toolsluice.routing.words import SENSE, Terms, terms
from toolsluice.tools.export.names import alias

if TYPE_CHECKING:
    from toolsluice.routing.embeddings import Embedder

FEWEST = 3
REQUEST_CHARS = 4000  # of a longer request, half of this is read from each end

_CANDIDATES = 24
_RECENT = 1.2  # times the score, for a tool that the session has just used
_KEYWORDS = 0.4  # what the best keyword score adds to a cosine
_FLOOR = 1.45  # how strongly the best tool must match, among 1,000 tools or more
_DOUBT = 0.3  # the more else a request says, the less plain it is that none of it fits
_CLOSE = 0.25  # a cosine at which a request fits a tool, whatever its words
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*(?<!\.)")
_NO_PLAIN_WORD = re.compile(r"[_.-]|[a-z][A-Z]")


class Catalogue:
    def __init__(self, entries: Sequence[Entry], embedder: "Embedder | None") -> None:
        self._entries = entries
        self._keywords = Keywords(entries)
        self._embedder = embedder
        self._vectors = embedder.of_tools([entry.text for entry in entries]) if embedder else None
        self._places = {entry.name: place for place, entry in enumerate(entries)}
        spellings = [(name, e.name) for e in entries for name in (e.name, alias(e.name))]
        self._names = {spelling.lower(): name for spelling, name in spellings} | dict(spellings)
        # Among few tools, few words match by chance.
        self._floor = _FLOOR * min(1, log(len(entries) + 2, 1000)) ** 2

    def search(self, text: str, limit: int, recent: Collection[str], *, faint: bool = False) -> list[str]:
        """Names, best first. With `faint`, safe tools are given even if they barely match."""
        if len(text) > REQUEST_CHARS:
            text = f"{text[: REQUEST_CHARS // 2]}\n{text[-REQUEST_CHARS // 2 :]}"
        request, named = terms(text), self._named(text)
        hits, is_close = self._hits(text, request, recent, max(_CANDIDATES, 2 * limit))
        fits = is_close or self._fits(hits, request)
        if not (fits or named or faint):
            return []
        verbs = asked_for(text)
        kept = (h.entry.name for h in hits if not h.entry.is_risky or (fits and points_at(h, hits, verbs)))
        found = dict.fromkeys(chain(named, islice(kept, limit)))
        if found and len(found) < FEWEST:
            others = (name for name in self._companions(next(iter(found)), request) if name not in found)
            found.update(dict.fromkeys(islice(others, FEWEST - len(found))))
        return list(found)[:limit]

    def _named(self, text: str) -> list[str]:
        """A name that is a plain word, such as `add`, counts only if it is the whole request."""
        whole = text.strip().strip("\"'`")
        written = [whole, *filter(_NO_PLAIN_WORD.search, _NAME.findall(text))]
        return [name for one in written if (name := self._names.get(one) or self._names.get(one.lower()))]

    def _hits(self, text: str, request: Terms, recent: Collection[str], most: int) -> tuple[list[Hit], bool]:
        """The best matches, and whether some tool is close in meaning."""
        scores, is_close = self._keywords.scores(request), False
        meaning = self._embedder.of_request(text) if self._embedder and self._entries else None
        if meaning is not None and self._vectors is not None:
            cosines: list[float] = (self._vectors @ meaning).tolist()
            scale, is_close = _KEYWORDS / max(scores.values(), default=1), max(cosines) >= _CLOSE
            scores = {place: cosine + scale * scores.get(place, 0) for place, cosine in enumerate(cosines)}
        for name in recent:
            if (place := self._places.get(name)) in scores:
                scores[place] *= _RECENT
        words, said, hits = set(request.words), request.literal(), []
        for place in nlargest(most, scores, key=scores.__getitem__):
            entry = self._entries[place]
            if (score := scores[place] * entry.suitability(said)) > 0:
                hits.append(Hit(entry, score, entry.counts.keys() & words))
        return sorted(hits, key=lambda hit: -hit.score), is_close

    def _fits(self, hits: list[Hit], request: Terms) -> bool:
        """Whether the words match by more than chance."""
        words = set(request.words)
        for entry, _, _ in hits[:FEWEST]:
            said = entry.subject & words
            if said and (said == entry.subject or len(words) <= 2):
                return True
        if not hits:
            return False
        best, _, shared = hits[0]
        senses = {hint for hint in request.hints if hint.startswith(SENSE) and hint in best.counts}
        doubt = (1 + len(words - shared)) ** _DOUBT
        return self._keywords.strength(best, shared or senses) * doubt >= self._floor

    def _companions(self, name: str, request: Terms) -> Iterator[str]:
        """Safe tools to go with a lone match, those most like it first."""
        likeness = self._keywords.scores(Terms(sorted(self._entries[self._places[name]].subject), []))
        said = request.literal()
        for place in chain(
            sorted(likeness, key=likeness.__getitem__, reverse=True), range(len(self._entries))
        ):
            entry = self._entries[place]
            if not entry.is_risky and entry.suitability(said):
                yield entry.name
