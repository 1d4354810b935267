"""What people said to the gate's questions, as the audit log tells it."""

from collections.abc import Iterable
from typing import NamedTuple

from toolsluice.store.audit import Record


class Answers(NamedTuple):
    """Each call is given by the record that holds its arguments and its decision."""

    approved: list[Record]  # soft asks only
    refused: list[Record]  # denied by a person or the policy, edited, or left unanswered


def answers(records: Iterable[Record]) -> Answers:
    """`records` are in the log's order. A request that still waits in the inbox counts for nothing."""
    in_inbox: dict[str | None, Record] = {}
    with_host: dict[str | None, Record] = {}
    filed: set[str | None] = set()
    approved: list[Record] = []
    refused: list[Record] = []
    for record in records:
        trace, decision = record.trace_id, record.detail.get("decision")
        if record.event == "requested":
            in_inbox[trace] = record
            filed.add(trace)
        elif record.event == "approved" and trace in in_inbox:
            approved.append(in_inbox.pop(trace))
        elif record.event in ("denied", "expired", "edited"):
            if request := in_inbox.pop(record.detail.get("replaces", trace), None):
                refused.append(request)
        elif record.event == "call" and decision == "deny":
            refused.append(record)
        elif record.event == "call" and record.status == "pending" and trace not in filed:
            with_host[trace] = record
        elif record.event == "call" and record.status in ("ok", "failed") and trace in with_host:
            approved.append(with_host.pop(trace))
    # A host reports only the calls that it ran, so its user's "no" is a question with no sequel.
    refused += with_host.values()
    return Answers([record for record in approved if not record.detail.get("hard")], refused)
