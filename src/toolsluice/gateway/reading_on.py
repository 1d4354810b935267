"""Paging for an MCP client. Lazy mode lists `read_more` beside its two tools, unasked."""

from contextlib import suppress
from functools import cache

from toolsluice import paging
from toolsluice.errors import StoreError
from toolsluice.gateway import lazy, results
from toolsluice.result import Result
from toolsluice.session import Session
from toolsluice.tools.export import export
from toolsluice.values import Json

_reader = cache(paging.paging_tool)


def able(session: Session) -> Session | None:
    """The session with that tool, if the client has it and the policy lets it run."""
    if lazy.is_on(session) and all(tool.name != paging.NAME for tool in session.gate.tools):
        session = session.with_tools([_reader()])
    return session if paging.is_reader(session.find(paging.NAME)) else None


def entries(session: Session) -> list[Json]:
    reading = able(session)
    tool = reading and reading.find(paging.NAME)
    return export([tool], "mcp").tools if tool else []


def notice(session: Session, result: Result, tool: str, *, is_packed: bool) -> list[Json]:
    """A block that says how to read on, where the gate's own text does not."""
    gate, page = session.gate, None
    limit = gate.policy.limits.output_chars
    if tool == paging.NAME or not able(session):
        return []
    if is_packed:  # the client got blocks, so the rest is theirs, and not that of their packing
        if rest := results.left_out(result, limit):
            page = paging.keep(gate.store, limit, session.id, result.trace_id, tool, rest)
    elif not paging.is_reader(session.find(paging.NAME)):
        with suppress(StoreError):
            page = gate.store.pages.get(session.id, result.trace_id, 2)
    if page is None:
        return []
    return [results.text_block(paging.notice(result.trace_id, page._replace(number=1)))]
