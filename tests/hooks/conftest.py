import pytest

from tests.hooks.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path.resolve())
    monkeypatch.setenv("HOME", str(project.home))
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "OPENCODE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return project
