import json
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from tests.store.samples import GRANT, START, add_call, log
from toolsluice.errors import StoreError
from toolsluice.store import chain
from toolsluice.store.audit import COLUMNS, GATE
from toolsluice.store.chain import checkpoint, prune, verify

CASES = tomllib.loads(Path(__file__).with_name("tampering.toml").read_text())["cases"]


@pytest.fixture(autouse=True)
def _two_sessions(store, clock, monkeypatch):
    """Five records in each, a second apart, over several pages."""
    monkeypatch.setattr(chain, "PAGE", 3)
    for _ in range(5):
        log(store, "s")
        log(store, "t")
        clock.now += 1


def events(store, session):
    return [(record.seq, record.event) for record in store.audit.search(session=session)]


def test_an_untouched_log_verifies_against_an_earlier_checkpoint(store):
    exported = json.dumps(checkpoint(store), indent=2, sort_keys=True)
    for session in ("s", "S", "会话", "s-1", "s 1"):
        log(store, session)
    assert verify(store, json.loads(exported)) == (15, 6, ())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_tampering_is_found(store, case):
    signed = checkpoint(store)
    for sql in ("UPDATE audit SET id = -id", "UPDATE audit SET id = -10 * id", *case["sql"]):
        store.database.execute(sql)
    assert case["fault"] in verify(store, signed).faults
    assert (case["fault"] in verify(store).faults) != case.get("needs_checkpoint", False)


def test_an_edit_to_any_column_is_found(store):
    for column in [*COLUMNS.split(", "), "hash"]:
        with suppress(KeyError), store.transaction():
            store.database.execute(f"UPDATE audit SET {column} = '77' WHERE session = 't' AND seq = 5")
            assert verify(store).faults, column
            raise KeyError
    assert verify(store).faults == ()


def test_a_log_that_was_cut_short_and_has_grown_again_is_found(store):
    signed = checkpoint(store)
    store.database.execute("DELETE FROM audit WHERE session = 's' AND seq = 5")
    log(store, "s")
    log(store, "s")
    assert verify(store, signed).faults == ("session s: record 5 is not the one in the checkpoint",)


def test_a_changed_checkpoint_is_refused(store):
    signed = checkpoint(store)
    del signed["heads"]["t"]
    for changed in (signed, {"heads": signed["heads"]}, {}, [], "text"):
        with pytest.raises(StoreError, match="checkpoint was changed"):
            verify(store, changed)


def test_pruning_removes_old_records_and_the_rest_still_verifies(store):
    signed = checkpoint(store)
    assert prune(store, START + 3) == 6
    assert events(store, "s") == [(3, "pruned"), (4, "call"), (5, "call")]
    assert [record.detail["records"] for record in store.audit.search(session=GATE)] == [6]
    assert verify(store, signed).faults == ()


def test_a_chain_can_be_pruned_again_to_its_end_and_go_on(store):
    signed = checkpoint(store)
    assert [prune(store, START + age) for age in (0, 2, 2, 5)] == [0, 4, 0, 6]
    log(store, "s")
    assert events(store, "s") == [(5, "pruned"), (6, "call")]
    assert verify(store, signed).faults == ()


def test_pruning_stops_at_the_first_record_to_keep_if_the_clock_went_back(store, clock):
    clock.now = START
    log(store, "s")
    prune(store, START + 4)
    assert events(store, "s") == [(4, "pruned"), (5, "call"), (6, "call")]
    assert verify(store).faults == ()


@pytest.mark.parametrize(
    "change", ["DELETE FROM audit", "UPDATE audit SET hash = 'x'", "UPDATE audit SET tool = 'x'"]
)
@pytest.mark.parametrize("seq", [3, 4])
def test_tampering_at_or_after_a_marker_is_found(store, change, seq):
    prune(store, START + 3)
    store.database.execute(f"{change} WHERE session = 's' AND seq = ?", (seq,))
    assert verify(store).faults


def test_pruning_while_the_log_is_being_verified_raises_no_alarm(
    store, store_url, opened, clock, monkeypatch
):
    other, query = opened(store_url, clock), store.database.query

    def prune_after_a_page(*statement):
        rows = query(*statement)
        prune(other, START + 5)
        return rows

    monkeypatch.setattr(store.database, "query", prune_after_a_page)
    assert verify(store).faults == ()
    assert events(other, "s") == [(5, "pruned")]


def test_a_log_that_was_tampered_with_is_not_pruned(store):
    store.database.execute("UPDATE audit SET tool = 'x' WHERE seq = 1")
    with pytest.raises(StoreError, match="Nothing was pruned"):
        prune(store, START + 3)
    assert verify(store).records == 10


def test_pruning_erases_only_what_old_finished_calls_carried_and_ended_grants(store):
    old, recent = (add_call(store, "succeeded", started=START + age) for age in (0, 100))
    waiting, unknown = add_call(store), add_call(store, "unknown", started=START)
    store.grants.add(GRANT._replace(id="ended", expires=START))
    store.grants.add(GRANT)
    prune(store, START + 90)
    kept = [store.calls.contents(call) is not None for call in (old, recent, waiting, unknown)]
    assert kept == [False, True, True, True]
    assert store.calls.get(old.id) == old
    assert store.database.query("SELECT id FROM grants") == [(GRANT.id,)]
