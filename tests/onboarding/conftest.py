import os
from unittest import mock

import pytest

from tests.cli.conftest import project
from tests.gateway.conftest import anyio_backend

__all__ = ["anyio_backend", "project"]


@pytest.fixture
def home(project, tmp_path_factory):
    """A home of its own, and a project with no policy. `init --apply` sets variables, which are put back."""
    folder = tmp_path_factory.mktemp("home").resolve()
    (project.folder / "toolsluice.toml").unlink()
    with mock.patch.dict(os.environ, HOME=str(folder), XDG_CONFIG_HOME=str(folder / ".config")):
        os.environ.pop("CLAUDE_CONFIG_DIR", None)
        yield folder
