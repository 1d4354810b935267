import pytest

from tests.gateway.conftest import anyio_backend, place  # noqa: F401
from tests.openapi.shop_api import application, serving
from toolsluice import Gate
from toolsluice.openapi import openapi_tools


@pytest.fixture(scope="module")
def _served():
    with serving(application()) as app:
        yield app


@pytest.fixture
def api(_served):
    """Its `url`, `spec` and `orders`, the requests `seen`, and a `script` of answers for /moody."""
    state = _served.state
    state.spec = _served.openapi()
    state.seen.clear()
    state.script.clear()
    for id in state.orders.keys() - {1}:
        del state.orders[id]
    return state


@pytest.fixture
def connect(api, tmp_path):
    """A session in which the operations run unasked."""
    policy = tmp_path / "toolsluice.toml"
    policy.write_text('[[rules]]\ndecision = "allow"\ntool = "*"\n')

    def session(spec=None, **options):
        tools = openapi_tools(spec or api.spec, **{"url": api.url, "trust_hints": True, **options})
        return Gate(tools, policy, "memory").session()

    return session
