"""Counts how many everyday read-only commands ask. Nothing is run.

    python -m benchmarks.shell_prompts

The policy allows no command: it has only the coding preset and deny rules for pushing and for secrets. The
workspace holds those secrets, so a search that would reach one asks.
"""

import tempfile
from pathlib import Path

from tests.effects.workspace import make_workspace
from toolsluice import Gate

COMMANDS = Path(__file__).parent.parent / "tests/effects/shell/everyday.txt"
POLICY = """\
preset = "coding"

[[rules]]
decision = "deny"
run = ["git push *", "rm -rf *"]

[[rules]]
decision = "deny"
read = [".env", "secrets/**"]
"""


def prompts(folder):
    """All the commands, and those that are not allowed."""
    policy = make_workspace(folder) / "toolsluice.toml"
    policy.write_text(POLICY)
    session = Gate(policy=policy, store="memory").session(agent="default")
    commands = [line for line in COMMANDS.read_text(encoding="utf-8").splitlines() if line[0] != "#"]
    return commands, [
        text for text in commands if session.check("Bash", {"command": text}).decision != "allow"
    ]


def main():
    with tempfile.TemporaryDirectory() as folder:
        commands, asked = prompts(folder)
    print(*asked, sep="\n")
    print(f"{len(asked)} of {len(commands)} ask: {len(asked) / len(commands):.1%}")


if __name__ == "__main__":
    main()
