import pytest

from tests.builtin.project import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()
