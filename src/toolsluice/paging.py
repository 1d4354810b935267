"""Keeps what is cut from a long result, and lets the same session read on.

A result is masked whole, and only then divided. A page is never masked again: its edges could look like
something that they are not.
"""

from collections.abc import Iterable
from contextlib import suppress

from toolsluice.call import Call
from toolsluice.errors import StoreError, ToolError
from toolsluice.output.framing import end_of, frame, truncate
from toolsluice.store.pages import Page
from toolsluice.store.store import Store
from toolsluice.tools.injected import Injected
from toolsluice.tools.tool import Tool
from toolsluice.values import dumps

__all__ = ["paging_tool"]

NAME = "read_more"
MAX_CHARS = 5_000_000  # kept of one result
MAX_PAGES = 1000

_GONE = "There is no such page, or it has expired. If you still need it, ask the first tool for less."
_SCHEMA = {
    "type": "object",
    "properties": {
        "handle": {"type": "string", "maxLength": 64},
        "page": {"type": "integer", "minimum": 2, "maximum": MAX_PAGES},
    },
    "required": ["handle", "page"],
}


def paging_tool() -> Tool:
    """`read_more`, for `Gate(...)`. Where a session has it, a result that is cut says how to read on."""
    about = "Read a further page of a result that was cut short. That result gives the handle."
    return Tool.from_schema(NAME, about, _SCHEMA, _read, behavior="read_only")


def is_reader(tool: Tool | None) -> bool:
    """Whether it is this tool, and not another of the same name."""
    return tool is not None and tool.handler is not None and tool.handler.function is _read


def with_reader(tools: Iterable[Tool]) -> list[Tool]:
    own = list(tools)
    return own if any(is_reader(tool) for tool in own if isinstance(tool, Tool)) else [*own, paging_tool()]


def first_page(call: Call, text: str) -> str:
    """What the model gets of a masked text that is past the limit."""
    limit = call.core.policy.limits.output_chars
    content = frame(call.tool.name, truncate(text, limit))
    if call.hosted:  # the host shows the result, and has no tool of the gate's
        return content
    rest = text[end_of(text, limit) :]
    page = keep(call.store, limit, call.scope.record.id, call.trace_id, call.tool.name, rest)
    is_usable = is_reader(call.scope.usable(NAME))
    return f"{content}\n{notice(call.trace_id, page)}" if page and is_usable else content


def later_page(call: Call, page: Page) -> str:
    return f"{frame(page.tool, page.text)}\n{notice(call.arguments['handle'], page)}"


def keep(store: Store, limit: int, session: str, handle: str, tool: str, rest: str) -> Page | None:
    """Gives the first page, less its text, or None if the store did not take the others."""
    texts, start = list[str](), 0
    while start < min(len(rest), MAX_CHARS) and len(texts) + 1 < MAX_PAGES:
        end = end_of(rest, min(limit, MAX_CHARS - start), start)
        texts.append(rest[start:end])
        start = end
    first = Page(tool, "", 1, len(texts) + 1, len(rest) - start)
    with suppress(StoreError):
        pages = [first._replace(text=text, number=number) for number, text in enumerate(texts, 2)]
        store.pages.keep(session, handle, pages)
        return first
    return None


def notice(handle: str, page: Page) -> str:
    """The gate's own words, so they stand outside the frame."""
    which = f"This is page {page.number} of {page.last}."
    if page.number < page.last:
        arguments = dumps({"handle": handle, "page": page.number + 1})
        return f"{which} If you need more, call {NAME} with {arguments}."
    return f"{which} The last {page.lost} characters of the result were not kept." if page.lost else which


def _read(handle: str, page: int, gate_call: Injected[Call]) -> str:
    gate_call.page = gate_call.store.pages.get(gate_call.scope.record.id, handle, page)
    if gate_call.page is None:
        raise ToolError(_GONE)
    return gate_call.page.text
