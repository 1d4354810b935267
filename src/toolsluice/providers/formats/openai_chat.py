"""OpenAI's Chat Completions, and the many servers that speak it."""

from collections.abc import Sequence

from toolsluice.providers.formats.reading import Answered, Fields, each, ended_early, fields, first, text_in
from toolsluice.providers.turn import Message, Proposal
from toolsluice.values import Json


class ChatCompletion:
    def __init__(self, response: Fields) -> None:
        choice = first(response["choices"]) if "choices" in response else response
        self._message = fields(choice.get("message", choice if choice is response else None))
        self._items = each(self._message.pop("tool_calls", None))
        self._calls = [item for item in self._items if item.get("type") != "custom"]

        content = self._message.get("content") or self._message.get("refusal")
        self.text = content if isinstance(content, str) else text_in(each(content))
        self.cut_off = not choice or ended_early(choice.get("finish_reason"))
        self.proposals = [self._proposal(item) for item in self._calls]
        tokens = fields(response.get("usage")).get("prompt_tokens")
        self.stamp: tuple[Json, ...] = (response.get("id"), response.get("created"), tokens)

    def said(self, calls: Sequence[Answered]) -> list[Message]:
        # Unknown fields stay: some servers need their reasoning, or its signature, sent back.
        message = {name: value for name, value in self._message.items() if value != []}
        for item, call in zip(self._calls, calls, strict=True):
            item.pop("index", None)  # left over from a stream
            item.update(id=call.id, type="function", function={"name": call.name, "arguments": call.as_text})
        if self._items:
            message["tool_calls"] = self._items
        elif not self.text:
            return []
        return [{"content": None if self._items else self.text, **message, "role": "assistant"}]

    def answers(self, calls: Sequence[Answered]) -> list[Message]:
        return [{"role": "tool", "tool_call_id": call.id, "content": call.result.content} for call in calls]

    def _proposal(self, item: Fields) -> Proposal:
        function = fields(item.get("function"))
        cut_off = self.cut_off and item is self._items[-1]
        return Proposal(item.get("id"), function.get("name"), function.get("arguments"), cut_off)
