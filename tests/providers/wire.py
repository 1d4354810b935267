"""Responses as each provider's API writes them. It shares no code with the product."""

import json
from base64 import b64encode
from typing import NamedTuple

FORMATS = ("openai", "openai-responses", "anthropic", "gemini")
SIGNATURE = b64encode(
    bytes(range(240, 256)) * 3
).decode()  # has + and /, which URL-safe base64 spells otherwise


class Says(NamedTuple):
    calls: tuple = ()  # each an id, a name and arguments
    text: str = ""
    cut_off: bool = False


def response(format, says, number=1):
    write = dict(zip(FORMATS, (_chat, _responses, _anthropic, _gemini), strict=True))[format]
    return write(says, number)


def _as_text(arguments):
    return json.dumps(arguments) if isinstance(arguments, dict) else arguments


def _present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def _chat(says, number):
    calls = [
        _present(id=id, type="function", function=_present(name=name, arguments=_as_text(arguments)))
        for id, name, arguments in says.calls
    ]
    message = {"role": "assistant", "content": says.text or None, "refusal": None, "annotations": []}
    message |= {"tool_calls": calls, "reasoning_content": SIGNATURE} if calls else {}
    ending = "length" if says.cut_off else "tool_calls" if calls else "stop"
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": ending, "logprobs": None}],
        "usage": {"prompt_tokens": 100 * number, "completion_tokens": 9, "total_tokens": 100 * number + 9},
    }


def _responses(says, number):
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": SIGNATURE}]
    if says.text:
        content = [{"type": "output_text", "text": says.text, "annotations": []}]
        output += [
            {
                "type": "message",
                "id": f"msg_{number}",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        ]
    output += [
        _present(
            type="function_call", id=f"fc_{number}_{n}", call_id=id, name=name, arguments=_as_text(given)
        )
        for n, (id, name, given) in enumerate(says.calls)
    ]
    status = "incomplete" if says.cut_off else "completed"
    return {"id": f"resp_{number}", "object": "response", "status": status, "error": None, "output": output}


def _anthropic(says, number):
    content = [{"type": "thinking", "thinking": "Let me see.", "signature": SIGNATURE}]
    content += [{"type": "text", "text": says.text, "citations": None}]
    content += [_present(type="tool_use", id=id, name=name, input=given) for id, name, given in says.calls]
    ending = "max_tokens" if says.cut_off else "tool_use" if says.calls else "end_turn"
    usage = {"input_tokens": 100 * number, "output_tokens": 9}
    heading = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m"}
    return {**heading, "content": content, "stop_reason": ending, "stop_sequence": None, "usage": usage}


def _gemini(says, number):
    calls = [{"functionCall": _present(id=id, name=name, args=given)} for id, name, given in says.calls]
    if calls:
        calls[0]["thoughtSignature"] = SIGNATURE
    parts = [{"text": "Let me see.", "thought": True}, *([{"text": says.text}] if says.text else []), *calls]
    ending = "MAX_TOKENS" if says.cut_off else "STOP"
    return {
        "responseId": f"r{number}",
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": ending}],
        "usageMetadata": {"promptTokenCount": 100 * number},
    }
