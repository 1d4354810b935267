import asyncio

import pytest

from tests.providers.wire import FORMATS
from toolsluice import Gate, tool


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture
def basket():
    return []


@pytest.fixture
def gate(basket):
    @tool(behavior="read_only")
    def look() -> list[str]:
        """Look into the basket."""
        return list(basket)

    @tool(risk="low")
    def add(item: str = "anything") -> int:
        """Put an item into the basket."""
        basket.append(item)
        return len(basket)

    @tool
    def buy(item: str) -> str:
        """Buy an item."""
        basket.append(f"bought {item}")
        return f"receipt for {item}"

    with Gate([look, add, buy], store="memory") as gate:
        yield gate


@pytest.fixture
def session(gate):
    return gate.session()


@pytest.fixture(params=["sync", "async"])
def handle(request):
    if request.param == "sync":
        return lambda session, response, **options: session.handle(response, **options)
    return lambda session, response, **options: asyncio.run(session.ahandle(response, **options))
