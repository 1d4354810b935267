"""A server's result on its way through the gate, and back into content blocks.

The gate masks whatever a tool returns, and masking would corrupt an image. So a result is packed in two
parts: its words, which the gate masks and records, and the blocks themselves, which it only keeps.
"""

from collections.abc import Iterator
from copy import deepcopy

from toolsluice.errors import ToolError
from toolsluice.output.framing import end_of, frame, truncate
from toolsluice.result import Result
from toolsluice.tools.jsonable import to_json
from toolsluice.tools.kinds import KIND_KEYWORD
from toolsluice.tools.labels import BLOCKS, STRUCTURED, WORDS
from toolsluice.values import Json, dumps

_WORDS, _STRUCTURED, _BLOCKS = WORDS, STRUCTURED, BLOCKS
PACKED = {"properties": {_STRUCTURED: {}, _BLOCKS: {KIND_KEYWORD: ["sensitive"]}}}

_WORDY = ("text", "uri", "name", "title", "description")
_BESIDE = "mcp:beside"
# Any other field, such as `_meta` or `icons`, would reach the client unmasked.
_OPAQUE = ("type", "data", "blob", "mimeType", "size", "annotations", "resource")
_MOST_LABEL_CHARS = 8000


def packed_schema(declared: Json) -> dict[str, Json]:
    """`PACKED`, with a server's own output schema for labels to be checked against. It is not enforced."""
    return {**PACKED, STRUCTURED: declared} if isinstance(declared, dict) else PACKED


def packed(result: dict[str, Json]) -> Json:
    """What a tool's handler returns for a `tools/call` result. Raises ToolError for an error result."""
    blocks, structured = _known(result["content"]), result.get("structuredContent")
    if result.get("isError"):
        texts = [holder["text"] for holder in _holders(blocks) if "text" in holder]
        raise ToolError("\n".join(texts) or ("" if structured is None else dumps(to_json(structured))))
    if structured is None and all(block.keys() == {"type", "text"} for block in blocks) and len(blocks) < 2:
        return blocks[0]["text"] if blocks else ""
    return {_WORDS: _words(blocks), _STRUCTURED: structured, _BLOCKS: blocks}


def packed_blocks(blocks: list[Json], beside: Json = None) -> Json:
    """The same for the blocks of a resource or a prompt, and whatever else is to be masked with them."""
    blocks = _known(blocks)
    return {_WORDS: _words(blocks), _BESIDE: beside, _BLOCKS: blocks}


def beside(packing: Json) -> Json:
    return packing[_BESIDE]


def as_text(result: dict[str, Json]) -> Json:
    """In place of `packed`, where a model reads `Result.content` and no MCP client gets the blocks."""
    value = packed(result)
    if isinstance(value, str):
        return value
    said = [
        _in_words(block["resource"] if block["type"] == "resource" else block) for block in value[_BLOCKS]
    ]
    if value[_STRUCTURED] is not None and not any("text" in block for block in value[_BLOCKS]):
        return [*said, value[_STRUCTURED]] if said else value[_STRUCTURED]
    return "\n".join(said)


def blocks_of(result: Result, limit: int) -> list[Json]:
    """The blocks of a packed result, with their words masked. All their text shares `limit`."""
    blocks, room = deepcopy(result.value[_BLOCKS]), limit
    for (holder, key), words in zip(list(_slots(blocks)), result.shown[_WORDS], strict=True):
        holder[key] = truncate(words, room if key == "text" else _MOST_LABEL_CHARS)
        room = max(0, room - len(words)) if key == "text" else room
    return list(blocks)


def unpacked(result: Result, tool: str, limit: int) -> tuple[list[Json], Json]:
    """The content blocks and the structured content of an upstream tool's `ok` result.

    All the text of the blocks shares `limit`. Structured content cannot be cut, so past it, it is left out.
    """
    if not isinstance(result.shown, dict):
        return [text_block(result.content)], None
    blocks, structured = blocks_of(result, limit), result.shown[_STRUCTURED]
    if structured is not None:
        written = dumps(structured)
        if not blocks:
            blocks.append(text_block(truncate(written, limit)))
        if len(written) > limit:
            structured = None
    for block in blocks:
        if block["type"] == "text":
            block["text"] = frame(tool, block["text"])
    # What the gate itself says, such as that a person changed the arguments, stands before its frame.
    notice = f"\n{result.content}".partition("\n<untrusted-")[0].strip()
    return [text_block(notice), *blocks] if notice else blocks, structured


def left_out(result: Result, limit: int) -> str:
    """The masked text that `unpacked` cuts from a packed result."""
    slots = zip(_slots(result.value[_BLOCKS]), result.shown[_WORDS], strict=True)
    texts, rests = [words for (_, key), words in slots if key == "text"], []
    for text in texts if result.value[_BLOCKS] else [dumps(result.shown[_STRUCTURED])]:
        rests.append(text[end_of(text, limit) :])
        limit = max(0, limit - len(text))
    return "\n".join(filter(None, rests))


def text_block(text: str) -> dict[str, Json]:
    return {"type": "text", "text": text}


def _known(blocks: list[Json]) -> list[Json]:
    blocks = to_json(blocks)
    for holder in _holders(blocks):
        for key, value in list(holder.items()):
            if not (isinstance(value, str) if key in _WORDY else key in _OPAQUE and value is not None):
                del holder[key]
    return list(blocks)


def _words(blocks: list[Json]) -> list[str]:
    return [holder[key] for holder, key in _slots(blocks)]


def _in_words(holder: dict[str, Json]) -> str:
    about = " ".join(str(holder[key]) for key in ("mimeType", "name", "uri") if key in holder)
    return str(holder.get("text", f"[not text, so not shown: {about}]"))


def _holders(blocks: list[Json]) -> Iterator[dict[str, Json]]:
    for block in blocks:
        yield block
        if block["type"] == "resource":
            yield block["resource"]


def _slots(blocks: list[Json]) -> Iterator[tuple[dict[str, Json], str]]:
    return ((holder, key) for holder in _holders(blocks) for key in _WORDY if key in holder)
