from decimal import Decimal
from typing import get_args

import pytest

from tests.store.samples import START, add_call, together
from toolsluice.errors import StoreError
from toolsluice.store.calls import Ending, Raced
from toolsluice.store.states import JOINABLE, LAPSE, NEXT, OPEN, State
from toolsluice.store.store import Store

STATES = get_args(State)


def move(store, call, state, **carried):
    try:
        with store.transaction():
            return store.calls.move(call, state, **carried)
    except Raced:
        return None


def start_each(line_up, url, calls):
    store = Store(url)
    line_up()
    return [call.id for call in calls if move(store, call, "running")]


def look_at_all(line_up, url):
    store = Store(url, lambda: START + 60)
    line_up()
    return store.calls.open()


def reachable(state):
    found = list(NEXT.get(state, ()))
    for step in found:
        found += [later for later in NEXT.get(step, ()) if later not in found]
    return found


def test_a_call_and_what_it_carries_come_back_exactly(store):
    arguments = {"amount": Decimal("19.90"), "note": "退款\0", "big": 2**70}
    call = add_call(store, "running", arguments, tenant="acme", business_key="k", started=START + 1e-6)
    assert store.calls.get(call.id) == call
    assert repr(store.calls.contents(call).arguments) == repr(arguments)
    assert store.calls.ending(call) is None
    done = move(store, call, "succeeded", ending=Ending("ok", None, "done", {"n": 1}))
    assert store.calls.get(call.id) == done == call._replace(state="succeeded", deadline=None)
    assert store.calls.ending(call) == Ending("ok", None, "done", {"n": 1})


@pytest.mark.parametrize("id", ["", "0123456789abcdef", "a\0b", "\ud800", "' OR 1=1"], ids=ascii)
def test_an_unknown_id_finds_nothing(store, id):
    add_call(store)
    assert store.calls.get(id) is None


def test_only_the_moves_in_the_state_table_are_stored(store):
    for old in STATES:
        for new in STATES:
            call = add_call(store, old)
            allowed = new in NEXT.get(old, ())
            assert bool(move(store, call, new)) == allowed
            stored = store.calls.get(call.id)
            assert stored.state == (new if allowed else old)
            assert (stored.deadline is not None) == (stored.state in OPEN)


def test_no_way_leads_back_to_running():
    assert [state for state in STATES if "running" in reachable(state)] == ["waiting", "approved"]
    assert all(after in NEXT[state] for state, after in LAPSE.items())


def test_a_move_from_a_stale_view_changes_nothing(store):
    call = add_call(store)
    assert move(store, call, "denied")
    assert not move(store, call, "approved", ending=Ending("ok", None, ""))
    assert (store.calls.get(call.id).state, store.calls.ending(call)) == ("denied", None)


def test_of_processes_that_race_to_start_a_call_one_wins(store, store_url):
    calls = [add_call(store, "approved") for _ in range(50)]
    won = [id for ids in together(4, start_each, store_url, calls) for id in ids]
    assert sorted(won) == sorted(call.id for call in calls)


@pytest.mark.parametrize(
    ("state", "mutates", "after", "event"),
    [
        ("waiting", True, "expired", "expired"),
        ("approved", True, "expired", "expired"),
        ("running", True, "unknown", "lost"),
        ("running", False, "failed", "lost"),
        ("undoing", True, "undo_unknown", "lost"),
    ],
)
def test_a_call_lapses_at_its_deadline_and_is_recorded_once(store, clock, state, mutates, after, event):
    call = add_call(store, state, mutates=mutates)
    clock.now = call.deadline - 0.001
    assert store.calls.current(call) == call
    clock.now = call.deadline
    assert [store.calls.current(call).state for _ in range(2)] == [after, after]
    assert store.calls.get(call.id).state == after
    assert [(r.event, r.trace_id, r.detail) for r in store.audit.search()] == [
        (event, call.id, {"was": state})
    ]


def test_processes_that_notice_a_lapse_together_record_it_once(store, store_url):
    calls = [add_call(store) for _ in range(20)]
    assert together(3, look_at_all, store_url) == [[], [], []]
    assert sorted(record.trace_id for record in store.audit.search()) == sorted(call.id for call in calls)


def test_a_renewed_lease_holds_against_a_stale_view_and_reopens_nothing(store, clock):
    running, done = add_call(store, "running"), add_call(store, "succeeded")
    store.calls.renew([running.id, done.id], START + 120)
    clock.now = START + 90
    assert store.calls.current(running) == running._replace(deadline=START + 120)
    assert store.calls.get(done.id) == done


def test_open_calls_are_listed_oldest_first(store):
    newer, older = add_call(store, created=START + 1), add_call(store, "unknown", deadline=START - 5)
    add_call(store, "denied")
    add_call(store, deadline=START - 1)
    assert store.calls.open() == [older, newer]


def test_an_identity_follows_its_latest_call(store):
    first, second = add_call(store), add_call(store)
    for call in (first, second):
        store.calls.identify("digest", call)
    assert (store.calls.by_identity("digest"), store.calls.by_identity("other")) == (second, None)


def test_an_identical_call_is_found_by_family_session_and_state(store):
    add_call(store, "denied")
    add_call(store, fingerprint="other")
    add_call(store, session="t", root="t")
    assert store.calls.identical("s", "f", JOINABLE, None) is None
    childs = add_call(store, session="child")
    assert store.calls.identical("s", "f", JOINABLE, None) == childs
    assert store.calls.identical("s", "f", JOINABLE, "child") == childs
    assert store.calls.identical("s", "f", JOINABLE, "s") is None


def test_a_business_key_is_found_across_sessions(store):
    add_call(store, "failed", business_key="k")
    add_call(store, "succeeded", business_key="other")
    paid = add_call(store, "succeeded", business_key="k", session="t", root="t")
    assert store.calls.with_key("k", ["succeeded"]) == [paid]


def test_started_mutations_are_listed_newest_first(store):
    last, first, second = (add_call(store, "succeeded", started=START + late) for late in (1, 0, 0))
    add_call(store)
    add_call(store, "succeeded", started=START, mutates=False)
    assert store.calls.started_in("s") == [last, second, first]


def test_what_a_call_carries_is_not_stored_in_clear(store):
    call = add_call(store, "running", {"to": "confidential"})
    move(store, call, "succeeded", ending=Ending("ok", None, "confidential"))
    assert "confidential" not in repr(store.database.query("SELECT * FROM calls"))


@pytest.mark.parametrize(
    "change", ["contents = (SELECT contents FROM calls WHERE tool = 'other')", "tool = 'x'"]
)
def test_contents_moved_to_another_call_or_tool_do_not_open(store, change):
    add_call(store, tool="other")
    call = add_call(store)
    store.database.execute(f"UPDATE calls SET {change} WHERE id = ?", (call.id,))
    with pytest.raises(StoreError, match="changed from outside"):
        store.calls.contents(store.calls.get(call.id))
