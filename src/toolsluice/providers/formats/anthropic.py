"""Anthropic's Messages API."""

from collections.abc import Sequence

from toolsluice.providers.formats.reading import Answered, Fields, each, ended_early, fields, text_in
from toolsluice.providers.turn import Message, Proposal
from toolsluice.values import Json


class ContentBlocks:
    def __init__(self, response: Fields) -> None:
        # The API may send an empty text block, but refuses to take one back.
        self._blocks = [block for block in each(response["content"]) if block and block.get("text") != ""]
        self._calls = [block for block in self._blocks if block.get("type") == "tool_use"]

        self.text = text_in(self._blocks)
        broken_stream = "usage" in response and "stop_reason" not in response
        self.cut_off = broken_stream or ended_early(response.get("stop_reason"))
        self.proposals = [self._proposal(block) for block in self._calls]
        self.stamp: tuple[Json, ...] = (response.get("id"), fields(response.get("usage")).get("input_tokens"))

    def said(self, calls: Sequence[Answered]) -> list[Message]:
        for block, call in zip(self._calls, calls, strict=True):
            block.update(id=call.id, name=call.name, input=call.as_object)
        return [{"role": "assistant", "content": self._blocks}] if self._blocks else []

    def answers(self, calls: Sequence[Answered]) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": c.id, "content": c.result.content, "is_error": c.is_error}
            for c in calls
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def _proposal(self, block: Fields) -> Proposal:
        cut_off = self.cut_off and block is self._blocks[-1]
        return Proposal(block.get("id"), block.get("name"), block.get("input"), cut_off)
