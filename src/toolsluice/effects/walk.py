"""The entries that a recursive read or write would reach."""

import os
import re
from collections.abc import Iterator, Sequence

from toolsluice.effects.globs import alternatives, name_regex, path_regex
from toolsluice.effects.ignores import Ignores


def entries(root: str, *, honour_ignores: bool, only: Sequence[str]) -> Iterator[os.DirEntry[str] | None]:
    """Each entry under `root`, shallow ones first, and None for each that is skipped. Links are not followed.

    `only` are a search's globs. As in ripgrep, what one of them matches is read even if it is ignored.
    Of the rest, `!name` leaves out files, `!name/` folders, and `!/path/` the folder at that whole path.
    """
    wanted = _any_of([glob for glob in only if not glob.startswith("!")])
    unwanted = _none_of([glob[1:] for glob in only if glob.startswith("!")])
    waiting = [(root.rstrip("/"), Ignores.above(root) if honour_ignores else None)]
    for folder, ignores in waiting:
        found = _listing(folder)
        if ignores is not None:
            ignores = ignores.entering(folder, found)
        for entry in found.values():
            is_folder = entry.is_dir(follow_symlinks=False)
            if wanted and wanted.fullmatch(entry.path):
                skipped = False
            elif (wanted and not entry.is_dir()) or (
                unwanted and unwanted.fullmatch(entry.path + "/" * entry.is_dir())
            ):
                skipped = True
            else:
                skipped = ignores is not None and (
                    entry.name == ".git" or ignores.skips(entry.path, is_folder=is_folder)
                )
            yield None if skipped else entry
            # Git's objects are many, and named by their digests.
            if is_folder and not skipped and not entry.path.endswith("/.git/objects"):
                waiting.append((entry.path, ignores))


def _any_of(globs: Sequence[str]) -> re.Pattern[str] | None:
    regexes = [
        path_regex(["**", *(name for name in each.split("/") if name not in ("", "."))])
        for glob in globs
        for each in alternatives(glob)
    ]
    return re.compile("|".join(regexes), re.DOTALL) if regexes else None


def _none_of(globs: Sequence[str]) -> re.Pattern[str] | None:
    regexes = [
        re.escape(glob) if glob.startswith("/") else f".*/(?=[^/]){name_regex(glob)}" for glob in globs
    ]
    return re.compile("|".join(regexes), re.DOTALL) if regexes else None


def _listing(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder or "/") as found:
            return {entry.name: entry for entry in found}
    except OSError:  # the tool, which runs as the same user, cannot list it either
        return {}
