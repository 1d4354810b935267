import pytest

from toolsluice.policy import sources


@pytest.fixture(autouse=True)
def system_policy(tmp_path, monkeypatch):
    """Where these tests' system policy would be. The machine's own plays no part."""
    path = tmp_path / "system/toolsluice.toml"
    monkeypatch.setattr(sources, "SYSTEM_POLICY", str(path))
    return path
