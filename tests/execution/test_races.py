"""Invariants 4 and 5 across processes."""

from collections import defaultdict

import pytest

from tests.execution import till


def _requests(gate, count):
    session = gate.session(id="race")
    return {session.call("pay", {"name": f"p{n}"}).approval_id: f"p{n}" for n in range(count)}


def _race(count, rounds, target, each):
    together, results, said = till.processes.Barrier(len(each)), till.processes.Queue(), defaultdict(list)
    racers = [till.start(target, *arguments, rounds, together, results) for arguments in each]
    for _ in range(count * len(each)):
        id, *result = results.get(timeout=120)
        said[id].append(tuple(result))
    for racer in racers:
        racer.join()
    return said


def test_eight_processes_resume_one_approval_and_it_runs_once(tmp_path, store_url):
    with till.open_gate(tmp_path, store_url) as gate:
        names = _requests(gate, 200)
        gate.approvals.approve_all(names, by="lin")
        said = _race(200, list(names), till.resume_each, [(tmp_path, store_url)] * 8)
        assert gate.approvals.list() == []
    for id, name in names.items():
        assert till.paid(tmp_path, name) == 1
        assert sorted(said[id]) == [("ok", False, f"receipt {name}")] + [("ok", True, f"receipt {name}")] * 7


@pytest.mark.parametrize("rival", ["deny", "expire"])
def test_an_approval_and_its_rival_have_one_winner(tmp_path, store_url, rival):
    with till.open_gate(tmp_path, store_url) as gate:
        names = _requests(gate, 50)
        said = _race(
            50, list(names), till.answer_each, [(tmp_path, store_url, verb) for verb in ("approve", rival)]
        )
        for id, name in names.items():
            [winner] = [verb for verb, won in said[id] if won]
            assert gate.session(id="race").resume(id).ok is (winner == "approve")
            assert till.paid(tmp_path, name) == (winner == "approve")
            answers = [
                r for r in gate.audit.search(trace_id=id) if r.event in ("approved", "denied", "expired")
            ]
            assert len(answers) == 1
