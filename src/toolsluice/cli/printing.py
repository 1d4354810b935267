"""All that commands print goes through here, so that no foreign text can steer the terminal.

Data is UTF-8. Words for a person are in the terminal's encoding, with escapes for what it lacks.
"""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from unicodedata import east_asian_width

import click

from toolsluice.output.visible import visible
from toolsluice.values import Json, dumps

_COLOURS = {
    **dict.fromkeys(("allow", "ok", "pass", "approved", "undone"), "green"),
    **dict.fromkeys(("ask", "hard ask", "pending", "unknown", "skipped"), "yellow"),
    **dict.fromkeys(("deny", "denied", "refused", "failed", "FAIL"), "red"),
}
_BEYOND_ASCII = re.compile(r"[^\n -~]")


def say(line: str = "", *, mark: str | None = None, err: bool = False) -> None:
    """One line. `mark` is a verdict or a status in it, which gets its colour."""
    line = _encodable(visible(line).rstrip(" "), err)
    if mark in _COLOURS:
        line = line.replace(mark, click.style(mark, fg=_COLOURS[mark]), 1)
    click.echo(line, err=err)


def say_lines(text: str) -> None:
    """Only for text whose line breaks are the gate's own."""
    for line in text.split("\n"):
        say(line)


def note(line: str) -> None:
    say(line, err=True)


def emit(value: Json) -> None:
    write(json_line(value))


def write(data: str) -> None:
    click.echo(data.encode(), nl=False)


def json_line(value: Json) -> str:
    return safe_json(dumps(value)) + "\n"


def safe_json(text: str) -> str:
    """The same JSON, with invisible characters as escapes."""
    return _BEYOND_ASCII.sub(lambda c: c[0] if visible(c[0]) == c[0] else json.dumps(c[0])[1:-1], text)


def document(text: str) -> None:
    """A file's text, with its lines and tabs kept."""
    write("\t".join(visible(part, keep_newlines=True) for part in text.removesuffix("\n").split("\t")) + "\n")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [[_encodable(visible(cell), False) for cell in row] for row in (heads, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)))


def brief(value: Json, most: int = 80) -> str:
    text = value if isinstance(value, str) else dumps(value)
    return text if len(text) <= most else f"{text[: most - 3]}..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def local(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"


def can_show(text: str) -> bool:
    return _encodable(text, False) == text


def _encodable(text: str, err: bool) -> str:
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _width(text: str) -> int:
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in text)
