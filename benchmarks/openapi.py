"""Imports GitHub's OpenAPI spec, beside parsing it. The target is under 20 times the parse.

The parse is `json.loads` of text that is already in memory. The import starts from the file's path: it reads
and parses the file, converts and compiles every operation's schema, makes the tools, registers them in a new
gate, opens a session, lists its tools and has one call decided. Loading Python's modules is in neither.
Times are processor time, with the garbage collector on.
"""

import gc
import json
import logging
import statistics
import subprocess
import tarfile
import time
from pathlib import Path

from benchmarks.timing import report
from toolsluice import Gate
from toolsluice.openapi import openapi_tools

PACKAGE = "@octokit/openapi@23.0.2"
SPEC = Path(__file__).parent.parent / ".cache/openapi/api.github.com.json"
ROUNDS = 5


def download():
    SPEC.parent.mkdir(parents=True, exist_ok=True)
    packed = subprocess.run(
        ["npm", "pack", PACKAGE], cwd=SPEC.parent, check=True, capture_output=True, text=True
    )
    archive = SPEC.with_name(packed.stdout.split()[-1])
    with tarfile.open(archive) as files:
        SPEC.write_bytes(files.extractfile(f"package/generated/{SPEC.name}").read())
    archive.unlink()


def imported():
    session = Gate(openapi_tools(SPEC), store="memory").session()
    assert session.available()
    assert session.check("repos_get", {"owner": "octocat", "repo": "hello"}).decision == "ask"
    return session


def main():
    if not SPEC.exists():
        download()
    text = SPEC.read_text(encoding="utf-8")
    print(f"{len(imported().gate.tools):,} tools")
    logging.disable(logging.WARNING)  # what is left out has been said once
    contenders = {
        "json.loads": lambda: json.loads(text),
        "import, to a decided call": imported,
    }
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, function in contenders.items():
            gc.collect()
            began = time.process_time()
            kept = function()  # so that freeing it is not timed
            times[name].append((time.process_time() - began) * 1e6)
            del kept
    report("GitHub's spec", {name: statistics.median(some) for name, some in times.items()}, "json.loads")


if __name__ == "__main__":
    main()
