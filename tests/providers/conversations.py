"""Holds a conversation to its provider's rules. Each function asserts them, and gives the results in it.

Sources: each vendor's guide to function calling, and the request types in its SDK.
"""

import json
import re
from base64 import b64decode, urlsafe_b64decode
from itertools import pairwise, takewhile

from tests.providers.wire import SIGNATURE

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def results_in(format, messages):
    json.dumps(messages, allow_nan=False, ensure_ascii=False).encode()
    check = {"openai": _chat, "openai-responses": _responses, "anthropic": _anthropic, "gemini": _gemini}
    return list(check[format](messages))


def _paired(called, answered):
    assert called == answered, "each call needs one result, in order"
    assert len(set(called)) == len(called), "ids repeat"
    assert all(isinstance(id, str) and id for id in called), "an id is missing"


def _function(call):
    assert NAME.fullmatch(call["name"])
    assert isinstance(json.loads(call["arguments"]), dict)


def _chat(messages):
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            assert message.keys() == {"role", "tool_call_id", "content"}
            yield message["content"]
            continue
        calls = message.get("tool_calls", [])
        assert message.keys() <= {"role", "content", "tool_calls", "reasoning_content"}
        assert calls or (message["content"] and "tool_calls" not in message)
        for call in calls:
            assert (call.keys(), call["type"]) == ({"id", "type", "function"}, "function")
            assert call["function"].keys() == {"name", "arguments"}
            assert message["reasoning_content"] == SIGNATURE
            _function(call["function"])
        answers = takewhile(lambda later: later["role"] == "tool", messages[index + 1 :])
        _paired([call["id"] for call in calls], [answer["tool_call_id"] for answer in answers])


def _responses(items):
    called, answered, has_reasoning = [], [], False
    for item, following in pairwise([*items, {}]):
        assert None not in item.values()
        if item.get("type") == "function_call":
            assert has_reasoning
            assert item.keys() <= {"type", "id", "call_id", "name", "arguments", "status"}
            _function(item)
            called.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            answered.append(item["call_id"])
            yield item["output"]
        else:
            _paired(called, answered)
            called, answered = [], []
            if item.get("type") == "reasoning":
                assert following.get("type") in ("message", "function_call")
                has_reasoning = item["encrypted_content"] == SIGNATURE
    _paired(called, answered)


def _anthropic(messages):
    def blocks(message, kind):
        content = message.get("content", "")
        return [] if isinstance(content, str) else [block for block in content if block["type"] == kind]

    for message, following in pairwise([{"role": "user", "content": "..."}, *messages, {}]):
        assert message.keys() == {"role", "content"}
        assert message["role"] in ("user", "assistant")
        assert message["content"]
        assert all(block["text"] and block.keys() == {"type", "text"} for block in blocks(message, "text"))
        calls, answers = blocks(message, "tool_use"), blocks(following, "tool_result")
        for call in calls:
            assert message["content"][0]["signature"] == SIGNATURE
            assert NAME.fullmatch(call["name"])
            assert isinstance(call["input"], dict)
        _paired([call["id"] for call in calls], [answer["tool_use_id"] for answer in answers])
        assert not answers or (following["role"], following["content"][: len(answers)]) == ("user", answers)
        yield from (answer["content"] for answer in answers)


def _gemini(contents):
    def found(content, kind):
        return [part for part in content.get("parts", []) if kind in part]

    for content, following in pairwise([*contents, {}]):
        assert content["role"] in ("user", "model")
        assert content["parts"]
        parts = found(content, "functionCall")
        assert not parts or urlsafe_b64decode(parts[0]["thoughtSignature"]) == b64decode(SIGNATURE)
        calls = [part["functionCall"] for part in parts]
        answers = [part["functionResponse"] for part in found(following, "functionResponse")]
        assert [(c.get("id"), c["name"]) for c in calls] == [(a.get("id"), a["name"]) for a in answers]
        assert all(NAME.fullmatch(call["name"]) and isinstance(call["args"], dict) for call in calls)
        _paired(*[[call["id"] for call in calls if "id" in call]] * 2)
        for answer in answers:
            [(kind, text)] = answer["response"].items()
            assert kind in ("output", "error")
            yield text
