"""Which calls of a response may run at the same time."""

from collections.abc import Iterator
from typing import NamedTuple

from toolsluice import pipeline
from toolsluice.call import BOUND, RESOLVED, Call
from toolsluice.providers.exchange import Exchange


class Batch(NamedTuple):
    """Calls, by their place in the response. The next batch begins when all of these have ended."""

    anywhere: list[int]  # side by side
    here: list[int]  # meanwhile, one after another on the caller's thread


def batches(exchange: Exchange) -> Iterator[Batch]:
    """A mutation runs alone, so each read sees the mutations before it, and none after it."""
    if len(exchange) == 1:
        yield Batch([], [0])
        return
    reads = Batch([], [])
    for index in range(len(exchange)):
        call = exchange.call(index)
        allowed = _allowed(call)
        if _may_mutate(call):
            yield reads
            yield Batch([], [index])
            reads = Batch([], [])
        elif allowed and call.tool.timeout is not None:
            reads.anywhere.append(index)
        else:  # the tool, or the approver, may need the caller's thread
            reads.here.append(index)
    yield reads


def _allowed(call: Call) -> bool:
    try:
        return pipeline.check(call).decision == "allow"
    except Exception:  # the call itself will meet the same fault, refuse and record it
        return False


def _may_mutate(call: Call) -> bool:
    """By its effects, where they are known: a read-only tool can be handed a statement that writes."""
    if call.stage >= BOUND:
        return call.mutates
    return call.stage >= RESOLVED and call.tool.behavior != "read_only"
