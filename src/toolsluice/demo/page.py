"""The demo's layout: 80 columns. A model may have written any of the text, so all of it is made visible."""

import textwrap
from collections.abc import Sequence

import click

from toolsluice.output.visible import visible

WIDTH = 79
_MARGIN = "   "
_LABEL = 10


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def paragraph(text: str) -> None:
    click.echo("\n" + textwrap.fill(visible(text), WIDTH, break_on_hyphens=False))


def entry(label: str, text: str, colour: str | None = None) -> None:
    """A label, and text that hangs beside it."""
    room = WIDTH - len(_MARGIN) - _LABEL
    lines = [
        piece
        for line in text.split("\n")
        for piece in textwrap.wrap(visible(line), room, break_on_hyphens=False)
    ]
    for index, line in enumerate(lines):
        shown = "" if index else label
        click.echo(_MARGIN + click.style(shown.ljust(_LABEL), dim=True) + click.style(line, fg=colour))


def table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [[_short(visible(cell)) for cell in row] for row in (titles, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.secho(_MARGIN + line.rstrip(), dim=index == 0)


def _short(text: str, most: int = 26) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
