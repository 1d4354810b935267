import pytest

from tests.store.samples import GRANT, START, entry, together
from toolsluice.store.calls import Raced
from toolsluice.store.store import Store


def spend_all(line_up, url):
    store, spent = Store(url, lambda: START), 0
    line_up()
    while True:
        try:
            with store.transaction():
                store.grants.spend(GRANT)
        except Raced:
            return spent
        spent += 1


def test_a_grant_covers_only_what_it_names(store):
    store.grants.add(GRANT)
    assert store.grants.covering(entry(), "v1") == GRANT
    assert store.grants.covering(entry(), "v2") is None
    for field in ("tool", "agent", "user", "tenant", "session", "fingerprint"):
        assert store.grants.covering(entry(**{field: "other"}), "v1") is None, field
    assert store.grants.covering(entry(user=None), "v1") is None


def test_a_grant_may_cover_any_session_and_arguments_but_never_any_user(store):
    wide = GRANT._replace(session=None, fingerprint=None, user=None)
    store.grants.add(wide)
    assert store.grants.covering(entry(session="t", fingerprint="other", user=None), "v1") == wide
    assert store.grants.covering(entry(), "v1") is None


@pytest.mark.parametrize("end", ["expired", "used up", "revoked"])
def test_a_grant_that_has_ended_is_not_listed_found_or_spent(store, clock, end):
    grant = GRANT._replace(uses_left=2 if end == "used up" else None)
    store.grants.add(grant)
    store.grants.spend(grant)
    assert [live.id for live in store.grants.live()] == ["g"]
    if end == "expired":
        clock.now = grant.expires
    elif end == "used up":
        store.grants.spend(grant)
    else:
        store.grants.remove(grant)
    assert (store.grants.live(), store.grants.covering(entry(), "v1")) == ([], None)
    with pytest.raises(Raced):
        store.grants.spend(grant)


def test_processes_together_get_exactly_the_uses_granted(store, store_url):
    store.grants.add(GRANT._replace(uses_left=100))
    assert sum(together(3, spend_all, store_url)) == 100
