"""OpenAI's Responses API."""

from collections.abc import Sequence

from toolsluice.providers.formats.reading import Answered, Fields, each, ended_early, fields, text_in
from toolsluice.providers.turn import Message, Proposal
from toolsluice.values import Json


class OutputItems:
    def __init__(self, response: Fields) -> None:
        self._items = each(response["output"])
        self._calls = [item for item in self._items if item.get("type") == "function_call"]
        messages = [item for item in self._items if item.get("type") == "message"]
        for message in messages:
            if isinstance(message.get("content"), list):
                message["content"] = each(message["content"])

        self.text = text_in([part for message in messages for part in each(message.get("content"))])
        self.cut_off = ended_early(response.get("status"))
        self.proposals = [self._proposal(item) for item in self._calls]
        self.stamp: tuple[Json, ...] = (response.get("id"), fields(response.get("usage")).get("input_tokens"))

    def said(self, calls: Sequence[Answered]) -> list[Message]:
        for item, call in zip(self._calls, calls, strict=True):
            item.update(call_id=call.id, name=call.name, arguments=call.as_text)
        items = [item for item in self._items if item]
        while items and items[-1].get("type") == "reasoning":  # the API refuses one that nothing follows
            items.pop()
        return items

    def answers(self, calls: Sequence[Answered]) -> list[Message]:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": call.result.content}
            for call in calls
        ]

    def _proposal(self, item: Fields) -> Proposal:
        cut_off = ended_early(item.get("status")) or (self.cut_off and item is self._items[-1])
        return Proposal(item.get("call_id"), item.get("name"), item.get("arguments"), cut_off)
