"""A search among the tools that one session can see. No other tool has a part in it, not even in a count."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from math import sqrt
from typing import TYPE_CHECKING

from toolsluice.routing.caution import Hit, points_at
from toolsluice.routing.entry import Entry
from toolsluice.routing.keywords import Keywords, highest
from toolsluice.routing.verbs import asked_for
from toolsluice.routing.words import SENSE, Terms, terms
from toolsluice.tools.export.names import alias

if TYPE_CHECKING:
    from toolsluice.routing.embeddings import Embedder

FEWEST = 3
REQUEST_CHARS = 4000  # of a longer request, half of this is read from each end

_CANDIDATES = 24
_RECENT = 1.2  # times the score, for a tool that the session has just used
_NAMED = 0.2  # the share by which a score rises if the request has every word of the tool's name
_KEYWORDS = 0.4  # what the best keyword score adds to a cosine
_FLOOR = 1.6  # how strongly the best tool must match, in a rich catalogue
_RICH = 3000  # different words
_DOUBT = 0.4  # the more else a request says, the less plain it is that none of it fits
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
        self._safe = [place for place, entry in enumerate(entries) if not entry.is_risky]
        spellings = [(name, e.name) for e in entries for name in (e.name, alias(e.name))]
        self._names = {spelling.lower(): name for spelling, name in spellings} | dict(spellings)
        # The fewer words the tools have, the fewer match by chance.
        self._floor = _FLOOR * min(1, sqrt(self._keywords.vocabulary / _RICH))

    def search(self, text: str, limit: int, recent: Collection[str], *, faint: bool = False) -> list[str]:
        """Names, best first. With `faint`, a weak match counts too, except for a grave tool."""
        if len(text) > REQUEST_CHARS:
            text = f"{text[: REQUEST_CHARS // 2]}\n{text[-REQUEST_CHARS // 2 :]}"
        request, named = terms(text), self._named(text)
        scores, is_close = self._best(text, request, max(_CANDIDATES, 2 * limit))
        hits = self._hits(scores, request)
        fits = is_close or self._fits(hits, request)
        if not (fits or named or faint):
            return []
        asked = asked_for(text)
        hits = sorted((_favoured(hit, recent) for hit in hits), key=lambda hit: -hit.score)
        sure = (hit for hit in hits if fits or not hit.entry.is_grave)
        kept = (hit.entry.name for hit in sure if not hit.entry.is_risky or points_at(hit, hits, asked))
        found = dict.fromkeys(chain(named, islice(kept, limit)))
        if found and len(found) < FEWEST:
            for name in self._companions(next(iter(found)), request):
                found[name] = None
                if len(found) == FEWEST:
                    break
        return list(found)[:limit]

    def _named(self, text: str) -> list[str]:
        """A name that is a plain word, such as `add`, counts only if it is the whole request."""
        whole = text.strip().strip("\"'`")
        written = [whole, *filter(_NO_PLAIN_WORD.search, _NAME.findall(text))]
        return [name for one in written if (name := self._names.get(one) or self._names.get(one.lower()))]

    def _best(self, text: str, request: Terms, most: int) -> tuple[dict[int, float], bool]:
        """The highest scores by place, and whether some tool is close in meaning."""
        scores = self._keywords.scores(request)
        meaning = self._embedder.of_request(text) if self._embedder and self._entries else None
        if meaning is None or self._vectors is None:
            return {place: scores[place] for place in islice(highest(scores), most)}, False
        cosines = self._vectors @ meaning
        fused = cosines / _KEYWORDS * (max(scores) or 1) + scores
        best = {int(place): float(fused[place]) for place in (-fused).argsort(kind="stable")[:most]}
        return best, bool(cosines.max() >= _CLOSE)

    def _hits(self, scores: dict[int, float], request: Terms) -> list[Hit]:
        words, said, hits = set(request.words), request.literal(), []
        for place, score in scores.items():
            entry = self._entries[place]
            score *= entry.suitability(said)
            if score > 0:
                hits.append(Hit(entry, score, entry.counts.keys() & words))
        return sorted(hits, key=lambda hit: -hit.score)

    def _fits(self, hits: list[Hit], request: Terms) -> bool:
        """Whether the words match by more than chance."""
        words = set(request.words)
        if any(hit.entry.is_about(words) for hit in hits[:FEWEST]):
            return True
        if not hits:
            return False
        best, _, shared = hits[0]
        senses = {hint for hint in request.hints if hint.startswith(SENSE) and hint in best.counts}
        doubt: float = (1 + len(words - shared)) ** _DOUBT
        return self._keywords.strength(best, shared or senses) * doubt >= self._floor

    def _companions(self, name: str, request: Terms) -> Iterator[str]:
        """Safe tools to go with a lone match, those most like it first."""
        likeness = self._keywords.scores(Terms(sorted(self._entries[self._places[name]].subject), []))
        said = request.literal()
        for place in chain(islice(highest(likeness), _CANDIDATES), self._safe):
            entry = self._entries[place]
            if not entry.is_risky and entry.suitability(said):
                yield entry.name


def _favoured(hit: Hit, recent: Collection[str]) -> Hit:
    entry = hit.entry
    named = len(entry.subject & hit.shared) / max(len(entry.subject), 1)
    return Hit(entry, hit.score * (1 + _NAMED * named) * (_RECENT if entry.name in recent else 1), hit.shared)
