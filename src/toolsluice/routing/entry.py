"""What a search knows of one tool. It depends on no other tool, so it is worked out once for a gate."""

from collections import defaultdict
from collections.abc import Iterator
from sys import intern

from toolsluice.routing.verbs import GRAVE, change_made_by, is_reading, own_verbs
from toolsluice.routing.words import spaced, terms
from toolsluice.tools.dialect import subschemas
from toolsluice.tools.tool import Tool

_NAME, _TELLING, _FIELD, _REMARK = 3, 2, 1, 0.7  # how often a word counts, by where it stands
_CHANGE_OF_TAG = {"delete": "=delete", "payment": "=pay"}


class Entry:
    def __init__(self, tool: Tool) -> None:
        self.name = tool.name
        self.is_risky = tool.risk in ("high", "critical")
        self.subject = frozenset(word for word in terms(tool.name).words if not is_reading(word))
        tagged = (change for tag, change in _CHANGE_OF_TAG.items() if tag in tool.tags)
        self.change = change_made_by(tool.name, tool.description) or next(tagged, None)
        self.verbs = own_verbs(tool.name, tool.description)
        self.is_grave = tool.risk == "critical" or self.change in GRAVE

        parts = list(_parts(tool))
        self.text = " ".join(text for text, _ in parts)
        self.length = 0.0
        counts: defaultdict[str, float] = defaultdict(float)
        for text, weight in parts:
            words, hints = terms(text)
            self.length += weight * len(words)
            for term in (*words, *hints):
                counts[intern(term)] += weight
        self.counts = dict(counts)
        refused = (example.request for example in tool.examples if example.arguments is None)
        self._not_for = [said for request in refused if (said := terms(request).literal())]

    def is_about(self, words: set[str]) -> bool:
        """Whether a request says the tool's name, or little else than what the tool says of itself."""
        named = self.subject & words
        if named and (named == self.subject or (len(words) <= 2 and 2 * len(named) >= len(self.subject))):
            return True
        return bool(words) and all(self.counts.get(word, 0) >= _TELLING for word in words)

    def suitability(self, words: set[str]) -> float:
        """From 1 down to 0, as a request's words come to be those of a when-not-to-call example."""
        least = 1.0
        for example in self._not_for:
            telling = example.difference(self.counts) or example
            likeness = (len(telling & words) / len(telling)) ** 2
            asks_more = any(word in self.counts for word in words - example)
            least = min(least, 1 - (likeness / 2 if asks_more else likeness))
        return least


def _parts(tool: Tool) -> Iterator[tuple[str, float]]:
    """The tool's texts, the most telling first, each with how often it counts."""
    yield f"{spaced(tool.name)}.", _NAME
    yield tool.description, _TELLING
    for example in tool.examples:
        if example.arguments is not None:
            yield example.request, _TELLING
    if tool.owner:
        yield spaced(tool.owner), _TELLING
    for schema in subschemas(tool.input_schema):
        if isinstance(choices := schema.get("enum"), list):
            yield ", ".join(choice for choice in choices if isinstance(choice, str)), _TELLING
        if isinstance(fields := schema.get("properties"), dict):
            yield ", ".join(map(spaced, fields)), _FIELD
        if isinstance(description := schema.get("description"), str):
            yield description, _REMARK
