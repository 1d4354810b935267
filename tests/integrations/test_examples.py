import subprocess
import sys
from pathlib import Path

import pytest

from tests.integrations.model import Call

EXAMPLES = Path(__file__).parents[2] / "examples" / "frameworks"


@pytest.mark.parametrize(("typed", "status"), [("y", "cancelled"), ("n", "paid")])
@pytest.mark.parametrize("name", ["openai_agents", "pydantic_ai", "langchain", "claude_agent_sdk"])
def test_an_example_cancels_the_order_only_if_the_person_agrees(model, tmp_path, name, typed, status):
    prefix = "mcp__shop__" if name == "claude_agent_sdk" else ""
    model.scripts["Cancel order SO1"] = [
        [Call(f"call_{verb}", f"{prefix}{verb}_order", {"order_id": "SO1"})] for verb in ("find", "cancel")
    ]
    command = [sys.executable, EXAMPLES / f"with_{name}.py"]
    ended = subprocess.run(command, input=typed, capture_output=True, text=True, cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("cancel_order (waiting, high risk)") == ended.stdout.count("Approve?") == 1
    assert f"Done. {{'SO1': '{status}'" in ended.stdout
