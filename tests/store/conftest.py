from contextlib import ExitStack, closing

import pytest

from tests.store.samples import Clock
from toolsluice.store.store import Store


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def opened():
    """Opens stores, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda url, clock=None: stack.enter_context(closing(Store(url, clock)))


@pytest.fixture
def store(store_url, opened, clock):
    return opened(store_url, clock)
