"""Each example runs as it stands, through its vendor's real SDK."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.providers.stand_in import StandIn
from tests.providers.wire import Says

EXAMPLES = Path(__file__).parents[2] / "examples" / "providers"
READS = [(f"c{n}", "query_order", {"order_id": f"SO2026000{n}"}) for n in (1, 2)]
WRONG = [("c3", "update_order", {"order_id": "SO20260001", "status": "void"})]
RIGHT = [("c4", "update_order", {"order_id": "SO20260001", "status": "cancelled"})]


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"orders"}))
def test_the_example_reads_corrects_itself_and_updates(name, tmp_path):
    with StandIn(Says(READS), Says(WRONG), Says(RIGHT, "Sorry."), Says(text="Cancelled.")) as api:
        command = [sys.executable, EXAMPLES / f"{name}.py", "m"]
        done = subprocess.run(
            command, input="y\n", env=api.environment(), cwd=tmp_path, capture_output=True, text=True
        )
    assert done.stdout == "Cancelled.\n{'SO20260001': 'cancelled', 'SO20260002': 'paid'}\n", done.stderr
    assert done.stderr.count("Run it?") == 1
    expected = ["SO20260001", "SO20260002", "must be one of", '"status": "cancelled"']
    assert all(words in result for words, result in zip(expected, api.results, strict=True))
    assert all(words in json.dumps(api.requests[0]) for words in ("Never guess an argument", "update_order"))
