"""Imports a file and asks a real gate."""

from contextlib import contextmanager

from tests.policy.files import load
from toolsluice import Gate
from toolsluice.policy.importers import import_rules

LEVELS = ["allow", "soft", "hard", "deny"]
FIELDS = {
    "Bash": "command",
    "WebFetch": "url",
    "WebSearch": "query",
    "Patch": "patch",
    "Agent": "subagent_type",
    **dict.fromkeys(("Read", "Edit", "Write"), "file_path"),
}


def imported(folder, source, text):
    (folder / "rules").write_text(text, encoding="utf-8", newline="")
    return import_rules(source, folder / "rules")


@contextmanager
def checker(work, toml, tools=(), agent="default"):
    """Gives a function from a tool and its main argument to one of LEVELS."""
    with Gate(tools, policy=load(work, toml), store="memory") as gate:
        session = gate.session(agent=agent)

        def check(tool, value=""):
            decision = session.check(tool, {FIELDS.get(tool, "text"): value})
            assert decision.code in (None, "denied", "approval_required"), decision
            return LEVELS[decision.findings[0].level]

        yield check
