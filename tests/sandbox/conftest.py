import os

import pytest

from tests.builtin.conftest import project
from tests.services import program

__all__ = ["project"]


@pytest.fixture(autouse=True)
def _a_bubblewrap_with_overlays(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(program("bwrap")), prepend=os.pathsep)
