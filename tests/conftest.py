"""Stores for tests. No test reads or writes the real state folder, or uses a server that it did not start."""

import base64
import os

import pytest

from scripts.install_programs import FOLDERS
from tests.services import PostgresServer
from tests.shop import Shop


@pytest.fixture(scope="session", autouse=True)
def _state_for_shared_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        patch.setenv("PATH", os.pathsep.join([os.environ.get("PATH", os.defpath), *FOLDERS]))
        for_libpq = [name for name in os.environ if name.startswith("PG")]
        for name in ("TOOLSLUICE_STORE", "TOOLSLUICE_KEY", "TOOLSLUICE_TOKEN", *for_libpq):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def postgres_server():
    """Shared by the tests of one process. A test that stops a server starts a PostgresServer of its own."""
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server, monkeypatch):
    """An empty PostgreSQL database, with a key for it in the environment."""
    monkeypatch.setenv("TOOLSLUICE_KEY", base64.urlsafe_b64encode(os.urandom(32)).decode())
    with postgres_server.database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path_factory):
    """An empty store on each backend. Child processes can open it too, with this process's environment."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path_factory.mktemp('store') / 'store.db'}"


@pytest.fixture
def shop(tmp_path, store_url):
    shop = Shop(tmp_path, store_url)
    yield shop
    shop.close()
