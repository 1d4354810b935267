from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from tests.store.samples import START, log
from toolsluice.store import audit
from toolsluice.store.chain import verify

SEARCHES = [
    ({}, "abcd"),
    ({"newest_first": True}, "dcba"),
    ({"since": START + 1}, "bcd"),
    ({"until": START + 1}, "a"),
    ({"outcome": "refused"}, "b"),
    ({"outcome": "denied"}, "b"),
    ({"approver": "lin"}, "c"),
    ({"approver": "li"}, "d"),
    ({"approver": "%"}, ""),
    ({"unenforced": True}, "a"),
    ({"tenants": ["acme"]}, "a"),
    ({"tenants": [None]}, "cd"),
    ({"tenants": ["beta", None]}, "bcd"),
    ({"tenants": []}, ""),
    ({"event": "approved"}, "cd"),
    ({"session": "t"}, "b"),
    ({"trace_id": "c"}, "c"),
    ({"agent": "clerk"}, "a"),
    ({"user": "mei", "tool": "refund"}, "b"),
    ({"user": "MEI"}, ""),
]


def test_a_search_keeps_the_records_that_match_every_filter(store, clock):
    lookalike = {"arguments": {"unenforced": {"decision": "deny"}}}
    records = {
        "a": {"agent": "clerk", "user": "mei", "tenant": "acme", "detail": lookalike["arguments"]},
        "b": {"session": "t", "user": "mei", "tenant": "beta", "tool": "refund"}
        | {"status": "refused", "code": "denied"},
        "c": {"event": "approved", "approver": "wang, lin", "tool": "refund", "detail": lookalike},
        "d": {"event": "approved", "approver": "li"},
    }
    for name, fields in records.items():
        log(store, trace_id=name, **fields)
        clock.now += 1
    for filters, expected in SEARCHES:
        assert "".join(record.trace_id for record in store.audit.search(**filters)) == expected, filters


def test_a_search_crosses_pages_in_both_directions_from_a_cursor(store, monkeypatch):
    monkeypatch.setattr(audit, "PAGE", 3)
    for _ in range(10):
        log(store)
    ids = [record.id for record in store.audit.search()]
    assert len(set(ids)) == 10
    assert [record.id for record in store.audit.search(after=ids[1], before=ids[9])] == ids[2:9]
    assert [record.id for record in store.audit.search(before=ids[8], newest_first=True)] == ids[7::-1]


def test_a_reader_that_follows_the_cursor_misses_nothing(store, store_url, opened):
    def write(session):
        writer = opened(store_url)
        for _ in range(50):
            log(writer, session)

    seen = [0]
    with ThreadPoolExecutor(3) as threads:
        writers = [threads.submit(write, session) for session in "abc"]
        while not all(writer.done() for writer in writers):
            seen += [record.id for record in store.audit.search(after=seen[-1])]
    seen += [record.id for record in store.audit.search(after=seen[-1])]
    assert len(seen[1:]) == 150


def test_any_text_and_exact_numbers_survive_in_the_detail(store):
    detail = {"text": "退款\0\ud800\r\n\\", "amount": Decimal("19.90")}
    log(store, detail=detail)
    [record] = store.audit.search()
    assert (repr(record.detail), record.time) == (repr(detail), START)
    assert record.as_json()["time"] == "2027-01-15T08:00:00.250Z"
    assert verify(store).faults == ()


def test_a_damaged_record_still_shows(store):
    log(store)
    store.database.execute("UPDATE audit SET detail = '{oops'")
    assert [record.detail for record in store.audit.search()] == [{"damaged": "{oops"}]


def test_the_latest_records_of_a_session_come_newest_first(store):
    for session, code in [("s", "a"), ("s", "b"), ("t", "x"), ("s", "c")]:
        log(store, session, code=code)
    assert store.audit.latest("s", 2) == [("call", "c", "{}"), ("call", "b", "{}")]
