import sys

import pytest

from tests.cli.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    made = Project(tmp_path.resolve())
    yield made
    for gate in made.gates:
        if hasattr(gate, "close"):
            gate.close()


@pytest.fixture
def any_store(store_url, monkeypatch):
    monkeypatch.setenv("TOOLSLUICE_STORE", store_url)
