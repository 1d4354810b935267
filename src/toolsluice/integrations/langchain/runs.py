"""One run of a LangChain tool: its outcome as the gate takes it, and the gate's result as a message."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp, GraphRecursionError, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from toolsluice import replies
from toolsluice.errors import GateError, Reported
from toolsluice.integrations.calls import Paused
from toolsluice.integrations.door import Door
from toolsluice.integrations.langchain.pauses import Pauses
from toolsluice.result import Result
from toolsluice.session import Session
from toolsluice.values import Arguments, Json


class Run:
    def __init__(self, door: Door, session: Session, request: ToolCallRequest) -> None:
        self.pauses = Pauses(door, session, request)
        self._request = request
        self._signal: BaseException | None = None
        self._returned: Any = None  # a message, a Command, or a list of them
        self._message: ToolMessage | None = None
        self._files: list[Json] = []

    def request(self, arguments: Arguments) -> ToolCallRequest:
        return self._request.override(tool_call={**self._request.tool_call, "args": arguments})

    @contextmanager
    def signals(self) -> Iterator[None]:
        self._signal = None  # of an earlier attempt
        try:
            yield
        except ParentCommand as signal:  # a sub-agent has finished by handing over
            self._signal = signal
        except GraphBubbleUp as signal:
            self.pauses.keep()
            raise Paused(signal) from None
        except ToolException as error:
            raise Reported(str(error)) from error
        except (GraphRecursionError, GateError) as signal:
            self._signal = signal
            raise

    def value(self, returned: Any) -> object:
        """What the model would read. Images and other files go to it as they are."""
        self._returned = returned
        own = (m for m in _tool_messages(returned) if m.tool_call_id == self._request.tool_call["id"])
        self._message = message = next(own, None)
        if message is None:
            return None
        if message.status == "error":
            raise Reported(message.text)
        if isinstance(message.content, str):
            return message.content
        self._files = [b for b in message.content if isinstance(b, dict) and b.get("type") in _FILES]
        blocks = ["[file]" if block in self._files else block for block in message.content]
        return [b["text"] if isinstance(b, dict) and b.get("type") == "text" else b for b in blocks]

    def delivered(self, result: Result) -> Any:
        if result.waiting:
            raise self.pauses.pause(str(result.approval_id))
        if self._signal:
            raise self._signal
        if self._returned is None or not (result.ok or isinstance(result.error, Reported)):
            return self._reply(result.content, ok=result.ok)
        if self._message:
            text = {"type": "text", "text": result.content}
            self._message.content = [text, *self._files] if self._files else result.content
        return self._returned

    def rejected(self) -> ToolMessage:
        return self._reply(replies.not_approved(None), ok=False)

    def _reply(self, content: str, *, ok: bool) -> ToolMessage:
        call = self._request.tool_call
        return ToolMessage(
            content, name=call["name"], tool_call_id=call["id"], status="success" if ok else "error"
        )


_FILES = ("image", "image_url", "audio", "video", "file")


def _tool_messages(value: object) -> Iterator[ToolMessage]:
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        yield from _tool_messages(value.update)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tool_messages(item)
