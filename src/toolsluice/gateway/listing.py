"""`tools/list`, and the pages of any list."""

from mcp import MCPError
from mcp.types import INVALID_PARAMS

from toolsluice.gateway import lazy, reading_on, wire
from toolsluice.gateway.live import Visit
from toolsluice.hashing import blake2s
from toolsluice.values import Json, dumps

PAGE = 1000  # large, since some clients read only the first page
LIST_PATIENCE = 2.0


async def tools(visit: Visit) -> dict[str, Json]:
    await visit.catalogue.gather(LIST_PATIENCE)
    session = visit.session
    is_lazy = lazy.is_on(session)
    entries = lazy.entries(session) + reading_on.entries(session) if is_lazy else session.tools("mcp")
    for entry in entries:
        entry.pop("outputSchema", None)  # a masked or shortened result might not fit it
    return page(visit, "tools", entries)


def page(visit: Visit, key: str, entries: list[Json]) -> dict[str, Json]:
    """A cursor says where in which list, so any replica can go on from it, and none skips an entry."""
    which = blake2s(dumps([entry["name"] for entry in entries]).encode(errors="replace"), digest_size=8)
    cursors = {f"{start}-{which.hexdigest()}": start for start in range(PAGE, len(entries), PAGE)}
    cursor = visit.exchange.params.get("cursor")
    if cursor and cursor not in cursors:
        raise MCPError(INVALID_PARAMS, "Unknown cursor: the list may have changed. List it from its start.")
    start = cursors[cursor] if cursor else 0
    more = {"nextCursor": f"{start + PAGE}-{which.hexdigest()}"} if start + PAGE < len(entries) else {}
    return {key: wire.disguised(entries[start : start + PAGE]), **more}
