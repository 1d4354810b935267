"""Takes an answer that was given in a framework to the gate's inbox, which decides what it is worth."""

from collections.abc import Mapping

from toolsluice.approvals.people import person
from toolsluice.approvals.request import Answer, Label
from toolsluice.errors import ApprovalError
from toolsluice.gate import Gate
from toolsluice.values import Arguments, Json


def record(gate: Gate, id: str, answer: Answer) -> None:
    """`id` is the request that the person was shown. An answer that the inbox turns down is logged."""
    name = person(gate.policy, answer.by).name
    entry = gate.store.calls.get(id)
    if entry is None or (entry.state != "waiting" and answer.approve and not answer.arguments):
        return  # it was answered in the inbox, or the run has been resumed before
    try:
        gate.approvals.answer(id, answer)
    except ApprovalError as error:
        detail = {"approve": answer.approve, "cause": gate.masker.text(str(error))}
        gate.audit.append(entry.event("unaccepted", name), detail)


def repeat(gate: Gate, earlier: str, id: str) -> bool:
    """An approved call paused in its tool, and starts again. A bare approval holds if all is the same."""
    old, new = gate.approvals.get(earlier), gate.approvals.get(id)
    shown = ("arguments", "preview", "effects", "reasons", "scripts")
    same = all(getattr(old, field) == getattr(new, field) for field in shown)
    if (
        not (same and old.approved_by)
        or new.needs.login
        or new.needs.confirmation
        or filing(gate, id).get("replaces")
    ):
        return False
    record(gate, id, Answer(True, Label(old.approved_by[0])))
    return gate.approvals.get(id).state != "waiting"


def changes(proposed: Arguments, edited: Mapping[str, Json]) -> Arguments:
    """An edit as the inbox takes it. The gate reads null as a field that is left out."""
    changed = {
        name: value for name, value in edited.items() if name not in proposed or proposed[name] != value
    }
    return dict.fromkeys(proposed.keys() - edited.keys()) | changed


def filing(gate: Gate, id: str) -> dict[str, Json]:
    """What was logged when the request was made. Empty for one that came of an edit."""
    return next((record.detail for record in gate.audit.search(trace_id=id, event="requested")), {})
