"""An answer that a coding host got, handed to the gateway behind it so that nobody is asked twice.

A host sends an MCP call on only once its user has said yes. So a call that reaches the gateway with the
id, tool and arguments about which the hook asked has been approved.
"""

from toolsluice.store.store import Store
from toolsluice.values import Json, canonical

_OWNER = "asked by a host"
_LASTS = 3600.0


def note(store: Store, call_id: str, name: str, arguments: Json) -> None:
    """`name` is the host's: mcp__SERVER__TOOL."""
    store.marks.add(_OWNER, [_mark(store, call_id, name.split("__", 2)[-1], arguments)], store.now())


def spend(store: Store, call_id: str, tool: str, arguments: Json) -> bool:
    """Whether a host's user has approved this very call. It is so only once."""
    return store.marks.take(_OWNER, _mark(store, call_id, tool, arguments), since=store.now() - _LASTS)


def _mark(store: Store, call_id: str, tool: str, arguments: Json) -> str:
    return store.key().digest("handover", canonical([call_id, tool, arguments]))
