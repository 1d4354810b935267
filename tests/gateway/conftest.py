import pytest

from tests.gateway.place import GENERATIONS, Place


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def place(tmp_path):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return Place(folder)


@pytest.fixture(params=GENERATIONS)
def mode(request):
    return request.param
