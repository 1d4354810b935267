"""Invariant 6, with stores that really cannot be written."""

import os
import resource
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.execution import till
from tests.shop import ALLOW_ALL, CANCEL, Shop
from toolsluice import StoreError, tool


def _assert_nothing_runs(shop, session, cause):
    shop.ran.clear()
    for name, arguments in (("update", CANCEL), ("query", {"order_id": "A"})):
        result = session.call(name, arguments)
        assert (result.status, result.code, shop.ran) == ("refused", "unavailable", [])
        assert cause in result.detail
        assert cause not in result.content


def _in_a_process(scenario, *arguments):
    process = till.start(scenario, *arguments)
    process.join()
    assert process.exitcode == 0


def _limit_files(size):
    """The kernel then refuses to let any file grow, as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def _disk_fills(folder):
    @tool
    def fill() -> str:
        _limit_files(os.path.getsize(folder / "store.db-wal"))
        return "receipt"

    shop = Shop(folder, f"sqlite:///{folder}/store.db")
    session = shop.gate(ALLOW_ALL, fill).session()
    unrecorded = session.call("fill", call_id="1")
    assert (unrecorded.status, unrecorded.value) == ("unknown", "receipt")
    _assert_nothing_runs(shop, session, "store.db")
    _limit_files(resource.RLIM_INFINITY)
    assert session.call("update", CANCEL).ok
    shop.clock.advance(minutes=1)
    assert session.call("fill", call_id="1").status == "unknown"


def test_a_full_disk_runs_no_tool_and_the_gate_recovers(tmp_path):
    _in_a_process(_disk_fills, tmp_path)


def _store_is_read_only(folder):
    os.environ["TOOLSLUICE_KEY"] = "A" * 43
    shop = Shop(folder, f"sqlite:///{folder}/store.db")
    gate = shop.gate(ALLOW_ALL)
    session = gate.session()
    assert session.call("update", CANCEL).ok
    assert session.call("query", {"order_id": "A"}).ok
    gate.close()
    (folder / "store.db").chmod(0o444)
    folder.chmod(0o555)
    if os.geteuid() == 0:  # permissions do not bind root
        os.seteuid(65534)
    _assert_nothing_runs(shop, session, "readonly")
    with pytest.raises(StoreError, match="readonly"):
        gate.session()


def test_a_read_only_file_runs_no_tool():
    with tempfile.TemporaryDirectory() as folder:
        _in_a_process(_store_is_read_only, Path(folder))


def test_a_read_only_database_runs_no_tool(tmp_path, postgres_url):
    shop = Shop(tmp_path, postgres_url)
    with shop.gate(ALLOW_ALL) as gate:
        gate.session(id="chat")
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(
            f'ALTER DATABASE "{connection.info.dbname}" SET default_transaction_read_only = on'
        )
    with shop.gate(ALLOW_ALL) as gate:
        _assert_nothing_runs(shop, gate.session(id="chat"), "read-only")


def test_a_store_that_fails_never_calls_what_ran_refused(tmp_path):
    shop = Shop(tmp_path, f"sqlite:///{tmp_path}/store.db")
    with shop.gate(ALLOW_ALL) as gate:
        session = gate.session()
        assert session.call("update", CANCEL, call_id="1").ok
        gate.store.database.query("PRAGMA query_only = ON")
        read = session.call("query", {"order_id": "A"})
        assert (read.status, read.value, shop.ran[-1]) == ("failed", None, ("query", "A"))
        assert session.call("update", CANCEL, call_id="1").status == "unknown"
        assert session.settle("update", CANCEL, output="a host ran it").status == "unknown"
        assert session.call("update", CANCEL, call_id="2").status == "refused"
