"""How long the hook takes, cold and with its audit record, beside `python -c pass`.

    python benchmarks/hook.py [--rounds N] [--here]

It builds the wheel and installs it in a new virtual environment, since the start-up files of a development
environment slow `python -c pass` down and so flatter the ratios. `--here` measures this environment instead.
The command is the one that `hook install` writes. Every run is a new process, and its answer is checked.
"""

import argparse
import json
import os
import resource
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TARGET, TARGET_AFTER_A_CHANGE = 6, 10
POLICY = """\
preset = "coding"

[[rules]]
decision = "allow"
run = ["git add *", "git commit *", "npm test *", "npm run lint *", "pytest *", "make test"]

[[rules]]
decision = "allow"
write = ["src/**", "tests/**"]

[[rules]]
decision = "allow"
host = ["docs.python.org", "*.example.org"]

[[rules]]
decision = "deny"
run = ["git push *", "rm -rf *"]

[[rules]]
decision = "deny"
read = [".env", "secrets/**", "~/.ssh/**"]
"""


class Took(NamedTuple):
    clock: float
    processor: float  # says more on a busy machine

    def over(self, other: "Took") -> "Took":
        return Took(self.clock / other.clock, self.processor / other.processor)


def clean_python(folder: Path) -> str:
    uv, python = [sys.executable, "-m", "uv", "--quiet"], str(folder / "venv/bin/python")
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, Path(__file__).parent.parent], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    for start_up_file in folder.glob("venv/lib/*/site-packages/*.pth"):  # uv's own
        start_up_file.unlink()
    install = ["pip", "install", "--python", python, "--compile-bytecode", *folder.glob("*.whl")]
    subprocess.run([*uv, *install], check=True)
    return python


def events(project: Path) -> dict[str, tuple[dict[str, object], str | None]]:
    """Each with the decision that it must get."""

    def event(tool: str, **arguments: str) -> dict[str, object]:
        where = {"hook_event_name": "PreToolUse", "session_id": "benchmark", "cwd": str(project)}
        return where | {"tool_name": tool, "tool_input": arguments}

    file = str(project / "src/app.py")
    output = {"type": "text", "file": {"filePath": file, "content": Path(file).read_text()}}
    after = {"hook_event_name": "PostToolUse", "tool_response": output}
    return {
        "Read": (event("Read", file_path=file), "allow"),
        "Bash": (event("Bash", command="git status && pytest -q 2>&1 | tail -n 20"), "allow"),
        "Edit": (event("Edit", file_path=file, old_string="a", new_string="b"), "allow"),
        "Bash, denied": (event("Bash", command="cat .env"), "deny"),
        "Bash, left to the host": (event("Bash", command="cargo build --release"), None),
        # A word such as "token" makes the masker load its detectors.
        "Bash, masker loaded": (event("Bash", command="git commit -m 'Refresh the token'"), "allow"),
        "Read, afterwards": (event("Read", file_path=file) | after, None),
    }


def processor_time() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(command: list[str], event: dict[str, object], expected: str | None = None) -> Took:
    sent = json.dumps(event | {"tool_use_id": os.urandom(8).hex()}).encode()
    used, began = processor_time(), time.perf_counter()
    done = subprocess.run(command, input=sent, stdout=subprocess.PIPE, check=True)
    taken = Took(time.perf_counter() - began, processor_time() - used)
    assert json.loads(done.stdout or "{}").get("hookSpecificOutput", {}).get("permissionDecision") == expected
    return taken


def measure(python: str, folder: Path, rounds: int) -> dict[str, Took]:
    """Medians of each run's time over that of the `python -c pass` just before it."""
    project = folder / "project"
    (project / "src").mkdir(parents=True)
    (project / "src/app.py").write_text(Path(__file__).read_text())
    (project / "toolsluice.toml").write_text(POLICY)
    os.chdir(project)
    os.environ.update(HOME=str(folder), XDG_STATE_HOME=str(folder / "state"))
    for name in ("TOOLSLUICE_STORE", "TOOLSLUICE_KEY", "CLAUDE_CONFIG_DIR"):
        os.environ.pop(name, None)
    install = [python, "-I", "-m", "toolsluice", "hook", "install", "claude-code"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    [group] = json.loads(Path(".claude/settings.local.json").read_text())["hooks"]["PreToolUse"]
    hook = shlex.split(group["hooks"][0]["command"].removesuffix("|| exit 2"))

    ratios: dict[str, list[Took]] = {}
    for round in range(rounds + 1):
        for name, case in events(project).items():
            (project / "toolsluice.toml").write_text(f"{POLICY}# {name} {round}\n")
            for title in (f"{name}, policy changed", name):
                bare = timed([python, "-c", "pass"], {})
                ratios.setdefault(title, []).append(timed(hook, *case).over(bare))
    store = sqlite3.connect(folder / "state/toolsluice/store.db")
    assert store.execute("SELECT count(*) FROM audit").fetchone() == (
        2 * len(events(project)) * (rounds + 1),
    )
    return {name: Took(*map(statistics.median, zip(*each[1:], strict=True))) for name, each in ratios.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--here", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        medians = measure(sys.executable if options.here else clean_python(folder), folder, options.rounds)
    print(f"{'Times python -c pass':40}clock  processor  target")
    for name in sorted(medians, key=lambda name: "changed" in name):
        ratio, target = medians[name], TARGET_AFTER_A_CHANGE if "changed" in name else TARGET
        print(
            f"{name:40}{ratio.clock:5.1f}{ratio.processor:11.1f}{target:8}{'  OVER' * (ratio.clock > target)}"
        )


if __name__ == "__main__":
    main()
