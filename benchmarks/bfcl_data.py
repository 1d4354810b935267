"""The eight Python sets of the Berkeley Function Calling Leaderboard (Apache 2.0).

The data is read from BFCL's wheel, which pip downloads into .cache/ on first use. None of its code is run.
"""

import hashlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

VERSION = "2026.3.23"
SHA256 = "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a"
CACHE = Path(__file__).parent.parent / ".cache" / "bfcl"
SETS = (
    "simple_python",
    "multiple",
    "parallel",
    "parallel_multiple",
    "live_simple",
    "live_multiple",
    "live_parallel",
    "live_parallel_multiple",
)
TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class Function(NamedTuple):
    name: str
    description: str
    schema: dict


class Case(NamedTuple):
    id: str
    request: str
    functions: list[Function]
    answers: list[tuple[str, dict]]  # a name, and each argument's alternatives; "" means it may be left out


def wheel():
    path = CACHE / f"bfcl_eval-{VERSION}-py3-none-any.whl"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        if not _is_whole(path):
            path.unlink(missing_ok=True)
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
            subprocess.run([*pip, "--dest", CACHE, f"bfcl-eval=={VERSION}"], check=True)
            if not _is_whole(path):
                raise RuntimeError(f"{path} does not have the SHA-256 digest {SHA256}.")
    return path


def _is_whole(path):
    return path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == SHA256


def cases(sets=SETS):
    """Every case, in order. Those of a set without answers, such as `irrelevance`, have none."""
    found = []
    with zipfile.ZipFile(wheel()) as archive:
        data = zipfile.Path(archive, "bfcl_eval/data/")
        for name in sets:
            questions = _records(data / f"BFCL_v4_{name}.json")
            key = data / "possible_answer" / f"BFCL_v4_{name}.json"
            answers = [record["ground_truth"] for record in _records(key)] if key.exists() else None
            found += [_case(*pair) for pair in zip(questions, answers or [[]] * len(questions), strict=True)]
    return found


def _records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _case(record, calls):
    said = [
        message["content"] for turn in record["question"] for message in turn if message["role"] == "user"
    ]
    functions = [
        Function(f["name"], f["description"], json_schema(f["parameters"])) for f in record["function"]
    ]
    return Case(record["id"], " ".join(said), functions, [pair for call in calls for pair in call.items()])


def json_schema(written):
    """Only the type words change. Stray keys and contradictions stay, as they would in a user's schema."""
    schema = dict(written)
    if schema.get("type") == "any":
        del schema["type"]
    elif "type" in schema:
        schema["type"] = TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        schema["items"] = json_schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: json_schema(field) for name, field in schema["properties"].items()}
    return schema
