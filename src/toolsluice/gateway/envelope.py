"""Reads a client's line. A call's arguments are cut out unread, so that the gate judges what was really sent.

Any parser in between would let the last of two equal keys win, take NaN, and round decimals.
"""

import json
import re

import jiter
from mcp.types import INVALID_REQUEST, PARSE_ERROR

from toolsluice.gateway.exchange import failure
from toolsluice.gateway.wire import Overlong
from toolsluice.tools.limits import Limits
from toolsluice.values import Json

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
        self.reply = failure(_recover_id(head, tail), code, f"{why} Nothing ran.")


def limit(limits: Limits) -> int:
    """For a whole message. Well past the limit on arguments, so that the gate refuses and records those."""
    return 4 * limits.argument_bytes + (1 << 20)


def read(line: bytes | Overlong, limit: int) -> tuple[dict[str, Json], bytes | None]:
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
    if not _is_message(value):
        raise Unreadable(INVALID_REQUEST, "This is not one JSON-RPC 2.0 message.", *ends)
    return value, None if arguments == b"null" else arguments


def _is_message(value: Json) -> bool:
    if not (isinstance(value, dict) and value.get("jsonrpc") == "2.0"):
        return False
    if value.get("id") is not None and type(value["id"]) not in (int, str):
        return False
    if "method" in value:
        return isinstance(value["method"], str) and isinstance(value.get("params"), dict | None)
    return "result" in value or "error" in value


def _cut(text: str) -> tuple[bytes, bytes | None]:
    params = _find(text, 0, "params")
    return cut_arguments(text, params) if params else (_bytes(text), None)


def cut_arguments(text: str, at: int) -> tuple[bytes, bytes | None]:
    """`text` with an empty "arguments" in the object that begins at `at`, and the text that stood there."""
    start = text.startswith("{", at) and _find(text, at, "arguments")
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
