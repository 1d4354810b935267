"""Changes members of one object in a JSONC text, and leaves every other character where it is."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from toolsluice.values import Json

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\r\n]*|/\*.*?\*/|[{}\[\],:]|[^\s\ufeff{}\[\],:"/]+', re.DOTALL)


class _Member(NamedTuple):
    key: str
    start: int
    value: int
    end: int
    comma: int | None


def spliced(text: str, path: Sequence[str], changes: Mapping[str, Json | None]) -> str:
    """`text` is valid and has an object at `path`. None removes a member; any other value is put last."""
    opening = next(_tokens(text, 0)).start()
    for key in path:
        opening = [member for member in _members(text, opening) if member.key == key][-1].value
    members = list(_members(text, opening))
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[0] if (found := re.search(r"(?m)^[ \t]+(?=\")", text)) else "  "
    outer = re.match(r"[ \t]*", text[text.rfind("\n", 0, opening) + 1 : opening])[0]  # type: ignore[index]
    kept = [member for member in members if member.key not in changes]
    added = [
        f"\n{json.dumps(key, ensure_ascii=False)}: {json.dumps(value, indent=step, ensure_ascii=False)}"
        for key, value in changes.items()
        if value is not None
    ]
    edits = [edit for member in members if member.key in changes for edit in _removal(text, member)]
    if added:
        block = ",".join(added).replace("\n", newline + outer + step)
        closing = next(
            _tokens(text, (members[-1].comma or members[-1].end - 1) + 1 if members else opening + 1)
        )
        at = len(text[: closing.start()].rstrip())
        edits.append((at, at, block if "\n" in text[at : closing.start()] else block + newline + outer))
        if kept and kept[-1].comma is None:
            edits.insert(0, (kept[-1].end, kept[-1].end, ","))
    elif kept and kept[-1].comma and members[-1].comma is None:
        edits.append((kept[-1].comma, kept[-1].comma + 1, ""))
    pieces: list[str] = []
    done = 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += text[done:start], new
        done = end
    return "".join(pieces) + text[done:]


def _removal(text: str, member: _Member) -> Iterator[tuple[int, int, str]]:
    """Its comments stay, each on a line of its own."""
    start = len(text[: member.start].rstrip())
    newline = "\r\n" if "\r\n" in text else "\n"
    space = text[start : member.start] if "\n" in text[start : member.start] else newline
    comments = [one[0] for one in _TOKEN.finditer(text, member.start, member.end) if one[0][0] == "/"]
    rest = text[member.end + (member.comma == member.end) :].partition("\n")[0]
    shares_line = bool(rest.strip()) and (comments or "\n" in text[start : member.start])
    yield start, member.end, "".join(space + comment for comment in comments) + (space if shares_line else "")
    if member.comma:
        yield member.comma, member.comma + 1, ""


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text, start) if token[0][0] != "/")


def _members(text: str, opening: int) -> Iterator[_Member]:
    tokens = _tokens(text, opening + 1)
    while (key := next(tokens))[0] != "}":
        _colon, first = next(tokens), next(tokens)
        last, depth = first, int(first[0] in "{[")
        while depth:
            last = next(tokens)
            depth += (last[0] in "{[") - (last[0] in "}]")
        after = next(tokens)
        comma = after.start() if after[0] == "," else None
        yield _Member(json.loads(key[0]), key.start(), first.start(), last.end(), comma)
        if comma is None:
            return
