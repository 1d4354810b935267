"""No test here can reach a hosted model: each vendor's package is pointed at the stand-in."""

import os

import pytest

from tests.integrations.desk import Desk
from tests.integrations.model import Model

_VENDORS = ("ANTHROPIC", "CLAUDE", "OPENAI", "LANGSMITH", "LANGCHAIN", "PYDANTIC_AI", "LOGFIRE", "OTEL")


@pytest.fixture
def model(tmp_path_factory, monkeypatch):
    model = Model()
    for name in list(os.environ):
        if name.startswith(_VENDORS) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, value in model.environment(tmp_path_factory.mktemp("home")).items():
        monkeypatch.setenv(name, value)
    yield model
    model.close()


@pytest.fixture
def desk(tmp_path, model):
    desk = Desk(tmp_path)
    yield desk
    desk.close()
