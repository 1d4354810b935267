"""The base package, installed into a fresh environment, runs the demo outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.services import program

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(find_uv_bin(), "build", "--out-dir", folder / "dist", ROOT, cwd=folder)  # by way of the sdist
    [built] = (folder / "dist").glob("*.whl")
    return built


def git_url(folder):
    """A repository of the sources as they are now, so that the test does not depend on what is committed."""
    repository, git = folder / "repository", program("git")
    shutil.copytree(ROOT / "src", repository / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message=Sources"]):
        run(git, *settings, *command, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_base_install_runs_the_demo(source, tmp_path):
    uv, programs = find_uv_bin(), tmp_path / "venv" / "bin"
    run(uv, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    pins = ["--constraints", ROOT / "requirements.lock"]
    run(uv, "pip", "install", "--python", programs / "python", *pins, source(tmp_path), cwd=tmp_path)

    where = run(programs / "python", "-c", "import toolsluice; print(toolsluice.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(tmp_path / "venv")
    rows = [line.split() for line in run(programs / "toolsluice", "demo", cwd=tmp_path).splitlines()]
    assert ["SO20260001", "mei", "paid", "(deleted)", "paid"] in rows
    assert ["SO20260005", "mei", "paid", "shipped", "shipped"] in rows
