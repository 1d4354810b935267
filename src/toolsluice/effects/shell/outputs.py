"""What a command prints, for the few commands whose output becomes another's arguments."""

import os

from toolsluice.effects.shell.arguments import Reading
from toolsluice.effects.shell.roles import repository
from toolsluice.effects.shell.values import UNKNOWN_INPUT, Unknown, is_known

_ID = Unknown("...", single=False, paths=())


def output_of(reading: Reading, cwd: str, stdin: str) -> str:
    entry, words = reading.entry, reading.arguments
    prints = entry.text("prints")
    if not all(map(is_known, words)):
        return UNKNOWN_INPUT
    if entry.text("passes") and isinstance(stdin, Unknown) and not stdin.single:
        # A filter that only drops or reorders lines leaves a list of files no longer than it was.
        only_filters = set(reading.options) <= set(entry.words("passes")) and not reading.values(
            "read", "tree"
        )
        return stdin if only_filters else UNKNOWN_INPUT
    if prints == "input" and not words:
        return stdin
    if prints == "id" or (prints == "repository" and words in (["HEAD"], ["--short", "HEAD"])):
        return _ID
    if prints == "repository" and words == ["--show-toplevel"]:
        return repository(cwd) or UNKNOWN_INPUT
    if any(word.startswith("-") or "\\" in word for word in words):
        return UNKNOWN_INPUT
    return _from_words(prints, words)


def _from_words(prints: str, words: list[str]) -> str:
    if prints == "words":
        return " ".join(words) + "\n"
    if len(words) == 1 and words[0].strip("/") and "//" not in words[0]:
        folder, name = os.path.split(words[0].rstrip("/"))
        return {"name": name, "folder": folder or "."}.get(prints, UNKNOWN_INPUT)
    return UNKNOWN_INPUT
