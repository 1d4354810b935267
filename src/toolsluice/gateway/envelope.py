"""Reads a client's line. A call's arguments are cut out unread, so that the gate judges what was really sent.

Any parser in between would let the last of two equal keys win, take NaN, and round decimals.
"""

import json
import re

import jiter
from mcp.types import (
    INVALID_REQUEST,
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    jsonrpc_message_adapter,
)

from toolsluice.gateway.wire import Overlong

_STRING = r'"(?:[^"\\]|\\.)*+"'
_KEY = re.compile(rf"\s*[{{,]\s*({_STRING})\s*:\s*")
# Where clients put the id of a line that cannot be read as a whole: before the params, or after them.
_ID = rf'\s*"id"\s*:\s*(-?[0-9]{{1,20}}|{_STRING})\s*'
_PLAIN = rf'\s*"(?:jsonrpc|method)"\s*:\s*{_STRING}\s*'
_FIRST_ID = re.compile(rf"\s*\{{(?:{_PLAIN},)*{_ID}[,}}]")
_LAST_ID = re.compile(rf"\}}\s*(?:,{_PLAIN})*,{_ID}(?:,{_PLAIN})*\}}\s*\Z")
_END = 1024

_skip = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode


class Unreadable(Exception):
    def __init__(self, code: int, why: str, head: bytes, tail: bytes) -> None:
        error = ErrorData(code=code, message=f"{why} Nothing ran.")
        self.reply = JSONRPCError(jsonrpc="2.0", id=_recover_id(head, tail), error=error)


def read(line: bytes | Overlong, limit: int) -> tuple[JSONRPCMessage, bytes | None]:
    """The message with empty arguments, and the text of those that it had. Raises Unreadable."""
    if isinstance(line, Overlong):
        raise Unreadable(INVALID_REQUEST, f"The message is larger than {limit} bytes.", *line)
    ends = line[:_END], line[-_END:]
    try:
        rest, arguments = _cut(line.decode("utf-8-sig", "surrogateescape"))
        value = jiter.from_json(rest, allow_inf_nan=False, catch_duplicate_keys=True)
    except RecursionError:
        raise Unreadable(INVALID_REQUEST, "The message is nested too deeply.", *ends) from None
    except ValueError as error:
        raise Unreadable(PARSE_ERROR, f"The message is not valid JSON: {str(error)[:160]}.", *ends) from None
    try:
        message = jsonrpc_message_adapter.validate_python(value, by_name=False)
        if isinstance(message, JSONRPCNotification) and value.get("id") is not None:
            raise ValueError("a request whose id is neither text nor an integer")
    except ValueError:
        raise Unreadable(INVALID_REQUEST, "The line is not one JSON-RPC 2.0 message.", *ends) from None
    return message, None if arguments == b"null" else arguments


def _cut(text: str) -> tuple[bytes, bytes | None]:
    params = _find(text, 0, "params")
    start = params and text.startswith("{", params) and _find(text, params, "arguments")
    if not start:
        return _bytes(text), None
    end = _skip(text, start)[1]
    return _bytes(f"{text[:start]}{{}}{text[end:]}"), _bytes(text[start:end])


def _find(text: str, at: int, key: str) -> int | None:
    """Where the value of `key` begins, in the object that begins at `at`."""
    while match := _KEY.match(text, at):
        if json.loads(match[1]) == key:
            return match.end()
        at = _skip(text, match.end())[1]
    return None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _recover_id(head: bytes, tail: bytes) -> int | str | None:
    match = _FIRST_ID.match(head.decode("utf-8-sig", "replace")) or _LAST_ID.search(
        tail.decode(errors="replace")
    )
    try:
        return jiter.from_json(match[1].encode()) if match else None
    except ValueError:
        return None
