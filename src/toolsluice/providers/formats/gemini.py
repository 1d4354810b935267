"""Gemini's generateContent. Its API writes `functionCall`, and a dump from its SDK `function_call`."""

from collections.abc import Sequence

from toolsluice.providers.formats.reading import Answered, Fields, each, ended_early, fields, first, text_in
from toolsluice.providers.turn import Message, Proposal
from toolsluice.values import Json


class Candidate:
    def __init__(self, response: Fields) -> None:
        response = _camel(response)
        candidate = _camel(first(response["candidates"])) if "candidates" in response else response
        content = candidate if "parts" in candidate else fields(candidate.get("content"))
        self._parts = [_camel(part) for part in each(content.get("parts")) if part]
        self._calls = [part for part in self._parts if "functionCall" in part]

        self.text = text_in(self._parts)
        self.cut_off = not content or ended_early(candidate.get("finishReason"))
        self.proposals = [self._proposal(part) for part in self._calls]
        tokens = _camel(fields(response.get("usageMetadata"))).get("promptTokenCount")
        self.stamp: tuple[Json, ...] = (response.get("responseId"), tokens)

    def said(self, calls: Sequence[Answered]) -> list[Message]:
        # Every part stays where it was, since a thoughtSignature must go back on the part that it came on.
        for part, named, call in zip(self._calls, self._named(calls), calls, strict=True):
            part["functionCall"] = {**named, "args": call.as_object}
        return [{"role": "model", "parts": self._parts}] if self._parts else []

    def answers(self, calls: Sequence[Answered]) -> list[Message]:
        parts = [
            {
                "functionResponse": {
                    **named,
                    "response": {"error" if c.is_error else "output": c.result.content},
                }
            }
            for named, c in zip(self._named(calls), calls, strict=True)
        ]
        return [{"role": "user", "parts": parts}] if parts else []

    def _named(self, calls: Sequence[Answered]) -> list[Fields]:
        """A call that came without an id is matched by its place, and gets none."""
        return [
            {"id": call.id, "name": call.name} if proposal.id else {"name": call.name}
            for proposal, call in zip(self.proposals, calls, strict=True)
        ]

    def _proposal(self, part: Fields) -> Proposal:
        call = _camel(fields(part["functionCall"]))
        streaming = bool(call.get("willContinue") or call.get("partialArgs"))
        cut_off = streaming or (self.cut_off and part is self._calls[-1])
        return Proposal(call.get("id"), call.get("name"), call.get("args"), cut_off)


def _camel(value: Fields) -> Fields:
    split = ((str(name).split("_"), item) for name, item in value.items())
    return {words[0] + "".join(map(str.title, words[1:])): item for words, item in split}
