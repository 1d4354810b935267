import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

EXTRAS = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"][
    "optional-dependencies"
]


@pytest.mark.parametrize(
    ("extra", "package"),
    [
        ("openai-agents", "agents"),
        ("pydantic-ai", "pydantic_ai"),
        ("langchain", "langchain"),
        ("claude-agent-sdk", "claude_agent_sdk"),
    ],
)
def test_importing_an_integration_without_its_package_names_the_extra(extra, package):
    module = f"toolsluice.integrations.{extra.replace('-', '_')}"
    code = f"import sys; sys.modules[{package!r}] = None; import {module}"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stderr.splitlines()[-1].endswith(f'pip install ".[{extra}]"')
    assert extra in EXTRAS
