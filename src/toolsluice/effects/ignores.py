"""What a search that honours ignore files skips, by ripgrep's rules. In doubt, a file counts as read."""

import os
import re
from collections.abc import Container
from typing import NamedTuple

from toolsluice.effects.globs import alternatives, path_regex

_FILES = (".rgignore", ".ignore", ".gitignore")  # the first has the last word
_GIT_RANK = _FILES.index(".gitignore")
_MARKS = (*_FILES, ".git")


class _Line(NamedTuple):
    regex: str
    ignores: bool  # False after a `!`


class _File(NamedTuple):
    rank: int
    start: int  # the length of its folder's path
    regex: re.Pattern[str]  # a group for each line, the last line first
    verdicts: tuple[bool, ...]


class Ignores(NamedTuple):
    """The ignore files that hold in one folder, the one with the last word first."""

    files: tuple[_File, ...] = ()
    in_repository: bool = False

    @classmethod
    def above(cls, root: str) -> "Ignores":
        ignores, folder = cls(), ""
        for name in root.split("/")[1:]:
            present = [mark for mark in _MARKS if os.path.exists(f"{folder}/{mark}")]
            ignores = ignores.entering(folder, present, above_root=True)
            folder += f"/{name}"
        return ignores

    def entering(self, folder: str, names: Container[str], *, above_root: bool = False) -> "Ignores":
        files, in_repository = self
        if ".git" in names:  # another repository's ignore files stop here
            files, in_repository = tuple(file for file in files if file.rank < _GIT_RANK), True
        sources = [(rank, name) for rank, name in enumerate(_FILES) if name in names]
        sources += [(len(_FILES), ".git/info/exclude")] if ".git" in names else []
        for rank, name in sources:
            if (in_repository or rank < _GIT_RANK) and (lines := _read(f"{folder}/{name}", above_root)):
                regex = re.compile("|".join(f"({line.regex})" for line in lines), re.DOTALL)
                file = _File(rank, len(folder), regex, tuple(line.ignores for line in lines))
                files = tuple(sorted((file, *files), key=lambda each: each.rank))
        return Ignores(files, in_repository)

    def skips(self, path: str, *, is_folder: bool) -> bool:
        subject = path + "/" * is_folder
        for file in self.files:
            if (found := file.regex.fullmatch(subject, file.start)) and found.lastindex:
                return file.verdicts[found.lastindex - 1]
        return False


def _read(path: str, above_root: bool) -> list[_Line]:
    if not os.path.isfile(path):
        return []
    try:
        with open(path, encoding="utf-8", newline="\n") as file:
            # Older ripgreps lose the line after a byte-order mark, so there only a `!` counts.
            texts = [text.rstrip().replace("\ufeff!", "!") for text in file]
        lines = [line for text in texts if text and text[0] != "#" for line in _parse(text, above_root)]
    except (OSError, ValueError):
        return [_Line(".*", ignores=False)]  # it might hold a `!` line for any file
    return lines[::-1]


def _parse(text: str, above_root: bool) -> list[_Line]:
    ignores = not text.startswith("!")
    glob = text.removeprefix("!")
    ending = "/" if glob.endswith("/") else "/?"
    anchored = "/" in glob.removesuffix("/")
    if anchored and above_root and not glob.startswith("**/"):
        # Versions of ripgrep differ on what such a line is anchored at when the search starts below it.
        if ignores:
            return []
        glob = "**/" + glob.lstrip("/")
    lines = []
    for each in alternatives(glob):
        names = each.removeprefix("/").removesuffix("/").split("/")
        names += ["*"] if names[-1] == "**" else []
        lines.append(_Line(path_regex(names if anchored else ["**", *names]) + "(?<!/)" + ending, ignores))
    return lines
