"""Invariant 5 across SIGKILL, at every step of a mutation."""

import itertools
import signal

from tests.execution import till
from toolsluice.store.chain import verify


def test_a_process_killed_at_any_step_neither_repeats_nor_hides_an_effect(tmp_path, store_url):
    seen = set()
    # The restarted gates' clocks are past the dead process's lease.
    with (
        till.open_gate(tmp_path, store_url, ahead=60) as gate,
        till.open_gate(tmp_path, store_url, ahead=60, reconciles=True) as reconciling,
    ):
        for step in itertools.count():
            name = f"payment-{step}"
            process = till.start(till.pay_and_die, tmp_path, store_url, name, step)
            process.join()
            if process.exitcode == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            seen.add(_recover(gate, reconciling, tmp_path, name))
        assert verify(gate.store).faults == ()
    assert seen == {("pending", 0), ("ok", 0), ("unknown", 0), ("unknown", 1), ("ok", 1)}


def _recover(gate, reconciling, folder, name):
    """Returns what the restarted gate first said, and how many payments the dead process had made."""
    before, logged = till.paid(folder, name), [record.event for record in gate.audit.search(session=name)]
    assert "intent" in logged or not before
    session = gate.session(id=name)
    first = result = session.call("pay", {"name": name}, call_id="c")
    assert (first.status == "pending") == ("approved" not in logged)

    if first.status == "unknown":
        assert session.call("pay", {"name": name}, call_id="new").status == "unknown"
        assert till.paid(folder, name) == before
        assert [request.id for request in gate.approvals.unsettled(session=name)] == [first.trace_id]
        assert [record.trace_id for record in gate.audit.search(session=name, event="lost")] == [
            first.trace_id
        ]
        result = reconciling.session(id=name).resume(first.trace_id)
        assert result.status == ("ok" if before else "failed")
        result = result if before else session.call("pay", {"name": name}, call_id="after")
    if result.status == "pending":
        gate.approvals.approve(result.approval_id, by="lin")
        result = session.resume(result.approval_id)
    assert (result.status, result.replayed, till.paid(folder, name)) == ("ok", bool(before), 1)
    return first.status, before
