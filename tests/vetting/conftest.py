from tests.cli.conftest import project
from tests.gateway.conftest import anyio_backend, place

__all__ = ["anyio_backend", "place", "project"]
