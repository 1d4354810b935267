"""What a search knows of one tool. It depends on no other tool, so it is worked out once for a gate."""

from collections import defaultdict
from collections.abc import Iterator
from sys import intern

from toolsluice.routing.verbs import GRAVE, change_made_by, is_reading
from toolsluice.routing.words import spaced, terms
from toolsluice.tools.dialect import subschemas
from toolsluice.tools.tool import Tool

_CHANGE_OF_TAG = {"delete": "=delete", "payment": "=pay"}


class Entry:
    def __init__(self, tool: Tool) -> None:
        self.name = tool.name
        self.is_risky = tool.risk in ("high", "critical")
        self.subject = frozenset(word for word in terms(tool.name).words if not is_reading(word))
        tagged = (change for tag, change in _CHANGE_OF_TAG.items() if tag in tool.tags)
        self.change = change_made_by(tool.name, tool.description) or next(tagged, None)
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
        self._not_for = [words for request in refused if (words := terms(request).literal())]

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
    yield f"{spaced(tool.name)}.", 3
    yield tool.description, 2
    for example in tool.examples:
        if example.arguments is not None:
            yield example.request, 2
    if tool.owner:
        yield spaced(tool.owner), 2
    for schema in subschemas(tool.input_schema):
        if isinstance(choices := schema.get("enum"), list):
            yield ", ".join(choice for choice in choices if isinstance(choice, str)), 2
        if isinstance(fields := schema.get("properties"), dict):
            yield ", ".join(map(spaced, fields)), 1
        if isinstance(description := schema.get("description"), str):
            yield description, 0.7
