import pytest

from toolsluice.errors import SessionError
from toolsluice.store.sessions import SessionRecord

ROOT = SessionRecord("s", "s", None, ("clerk",), "mei", "acme")


def child(id, parent):
    return parent._replace(id=id, parent=parent.id, agents=(*parent.agents, "helper"))


def test_a_session_is_the_same_after_a_restart(store, store_url, opened):
    asked = ROOT._replace(mode="plan", dry_run=True, timezone="Asia/Shanghai")
    assert store.sessions.get("s") is None
    assert store.sessions.open(asked) == asked
    assert opened(store_url).sessions.open(ROOT) == asked


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"agents": ("admin",)}, "agent"),
        ({"user": "lin"}, "user"),
        ({"user": None}, "user"),
        ({"tenant": "other"}, "tenant"),
        ({"tenant": None}, "tenant"),
        ({"parent": "other"}, "parent"),
    ],
)
def test_a_session_cannot_be_reopened_as_another(store, change, what):
    store.sessions.open(ROOT)
    with pytest.raises(SessionError, match=f"another {what}"):
        store.sessions.open(ROOT._replace(mode="auto", **change))
    assert store.sessions.get("s") == ROOT


def test_a_child_reopened_by_its_id_keeps_its_ancestors(store):
    store.sessions.open(ROOT)
    helper = store.sessions.open(child("c", ROOT))
    assert store.sessions.open(ROOT._replace(id="c", root="c", agents=("helper",))) == helper


def test_stopping_reaches_all_descendants_even_later_ones_and_lasts(store):
    middle = child("middle", ROOT)
    for record in (ROOT, middle, child("sibling", ROOT), child("leaf", middle)):
        store.sessions.open(record)
    store.sessions.stop("middle")
    store.sessions.open(child("later", middle))
    store.sessions.open(middle._replace(mode="auto"))
    assert store.sessions.get("middle").mode == "auto"
    assert sorted(filter(store.sessions.stopped, store.sessions.family("s"))) == ["later", "leaf", "middle"]


def test_a_session_that_the_store_does_not_know_counts_as_stopped(store):
    assert store.sessions.stopped("s")
