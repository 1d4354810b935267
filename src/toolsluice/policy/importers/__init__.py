"""Other tools' permission rules as a policy. What does not fit is reported, and errs on the strict side."""

import os

from toolsluice.errors import PolicyError
from toolsluice.policy.chain import read_text
from toolsluice.policy.importers import claude_code, codex, opencode
from toolsluice.policy.importers.draft import Draft, Imported
from toolsluice.policy.layers import at, choice

__all__ = ["SOURCES", "Imported", "import_rules"]

_IMPORTERS = {
    "claude-code": ("Claude Code", claude_code.carry_over),
    "opencode": ("OpenCode", opencode.carry_over),
    "codex": ("Codex", codex.carry_over),
}
SOURCES = tuple(_IMPORTERS)


def import_rules(source: str, path: str | os.PathLike[str]) -> Imported:
    """The text of a toolsluice.toml for the project's top folder. Raises PolicyError for a bad file."""
    path = os.fspath(path)
    try:
        title, carry_over = _IMPORTERS[choice("the source", source, SOURCES)]
    except ValueError as error:
        raise PolicyError(str(error)) from None
    text, draft = read_text(path, "the rules"), Draft()
    with at(path):
        carry_over(text, path, draft)
    return draft.finish(title)
