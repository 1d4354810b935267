"""Each provider's wire format, and which of them a response is in."""

from toolsluice.errors import GateError
from toolsluice.providers.formats.anthropic import ContentBlocks
from toolsluice.providers.formats.gemini import Candidate
from toolsluice.providers.formats.openai_chat import ChatCompletion
from toolsluice.providers.formats.openai_responses import OutputItems
from toolsluice.providers.formats.reading import Fields, Response, each, fields, first

_GEMINI_KEYS = frozenset(
    {"candidates", "parts", "promptFeedback", "prompt_feedback", "finishReason", "usageMetadata"}
)
_OUTPUT_ITEMS = ("function_call", "reasoning", "message")


def read(response: object) -> Response:
    """Raises GateError for anything that is not a model's response, which is the program's mistake."""
    data = fields(response)
    if _is_output(each(response)):
        data = {"output": response}
    elif data.get("type") == "function_call":
        data = {"output": [data]}
    _require_whole_and_the_models(data)

    if isinstance(data.get("output"), list | tuple):
        return OutputItems(data)
    if _GEMINI_KEYS & data.keys() or data.get("role") == "model" or "parts" in fields(data.get("content")):
        return Candidate(data)
    if isinstance(data.get("content"), list | tuple) and "tool_calls" not in data:
        return ContentBlocks(data)
    if data.keys() & {"role", "tool_calls", "choices"} or fields(data.get("message")):
        return ChatCompletion(data)
    what = "an error report" if "error" in data else f"this {type(response).__name__}"
    raise GateError(
        f"Cannot handle {what}. Pass the response, or the assistant's message, of OpenAI's Chat Completions "
        "or Responses, Anthropic's Messages or Gemini's generateContent: the SDK's object, or a dict."
    )


def _is_output(items: list[Fields]) -> bool:
    """`response.output`, and not a whole conversation, whose past calls would all run again."""
    return any(item.get("type") in _OUTPUT_ITEMS for item in items) and all(
        item.get("role", "assistant") == "assistant" and item.get("type") != "function_call_output"
        for item in items
    )


def _require_whole_and_the_models(data: Fields) -> None:
    choice = first(data.get("choices"))
    if "delta" in choice and "message" not in choice:
        raise GateError("This is one chunk of a stream. Collect the stream, and pass the whole response.")
    if data.get("role", "assistant") not in ("assistant", "model"):
        raise GateError("This message is not the model's. Pass a response, or the assistant's message.")
