"""Opening a store, and bringing it up to date."""

import sys
from pathlib import Path

import pytest

from tests.store.samples import log, note, notes, together
from toolsluice.errors import StoreError
from toolsluice.store import schema
from toolsluice.store.chain import verify
from toolsluice.store.store import Store
from toolsluice.store.store import store_url as choose_url


def start_worker(line_up, url, later_migrations):
    schema.MIGRATIONS.extend(later_migrations)
    if url.startswith("postgres"):
        import psycopg_pool  # noqa: F401 - slow, and would spread the workers out
    line_up()
    log(Store(url))


def test_workers_that_start_together_make_one_store_with_one_key(store_url, opened):
    together(6, start_worker, store_url, [])
    assert verify(opened(store_url)) == (6, 1, ())


def test_workers_that_upgrade_together_run_a_migration_once(store, store_url):
    note(store, "old")
    together(4, start_worker, store_url, ["UPDATE policies SET digest = digest || '+'"])
    assert notes(store) == ["old+"]
    assert schema.read_setting(store.database, "version") == str(len(schema.MIGRATIONS) + 1)


def test_a_migration_that_fails_leaves_the_store_as_it_was(store, store_url, monkeypatch):
    version = schema.read_setting(store.database, "version")
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE half (a TEXT); NONSENSE"])
    with pytest.raises(StoreError, match="NONSENSE"):
        Store(store_url)
    assert not store.database.has_table("half")
    assert schema.read_setting(store.database, "version") == version


def test_a_store_from_a_newer_version_is_refused_untouched(store, store_url):
    def state():
        if store.database.files:
            store.close()
            return {path: path.read_bytes() for path in Path(store.database.path).parent.iterdir()}
        return store.database.query("SELECT xmin::text, * FROM toolsluice ORDER BY name")

    schema.write_setting(store.database, "version", "999")
    if store.database.files:
        store.database.query("PRAGMA journal_mode = DELETE")  # which we would change, were we to write
    before = state()
    with pytest.raises(StoreError, match=r"format 999.*Upgrade toolsluice"):
        Store(store_url)
    assert state() == before


def test_a_policy_is_kept_once_under_its_digest(store):
    for _ in range(2):
        store.keep_policy("d1", 'mode = "plan"  # 计划\r\n')
    assert store.policy_text("d1") == 'mode = "plan"  # 计划\r\n'
    assert store.policy_text("d2") is None


def test_a_trial_write_is_made_only_while_the_log_is_in_doubt(store):
    store.prove_writable()
    probe = schema.read_setting(store.database, "probe")
    log(store)
    store.prove_writable()
    assert schema.read_setting(store.database, "probe") == probe is not None
    store.database.execute("DROP TABLE audit")
    with pytest.raises(StoreError):
        log(store)
    store.prove_writable()
    assert schema.read_setting(store.database, "probe") != probe


def test_stores_in_memory_are_separate(opened):
    one, other = opened("memory"), opened("memory")
    log(one)
    assert (verify(one).records, verify(other).records) == (1, 0)


def test_the_variable_comes_before_the_policy_and_that_before_the_state_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert choose_url(None) == f"sqlite:///{tmp_path}/toolsluice/store.db"
    assert choose_url("sqlite:///a.db") == "sqlite:///a.db"
    monkeypatch.setenv("TOOLSLUICE_STORE", "memory")
    assert choose_url("sqlite:///a.db") == "memory"


def test_an_unknown_kind_of_store_is_refused_without_its_password():
    with pytest.raises(StoreError, match='Unknown store "mysql') as refusal:
        Store("mysql://mei:hunter2@127.0.0.1/gate")
    assert "hunter2" not in str(refusal.value)


def test_a_missing_extra_is_named(postgres_url, monkeypatch):
    monkeypatch.delitem(sys.modules, "toolsluice.store.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError, match='"postgres" extra'):
        Store(postgres_url)
