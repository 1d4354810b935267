"""Finds the files that a glob or a search would name."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from toolsluice.effects.shell.syntax import Text, Unreadable

MAX_ENTRIES = 200_000


class Lister:
    """Lists folders, up to a limit for the whole call."""

    def __init__(self) -> None:
        self._entries = 0

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError:
            return []
        self._entries += len(entries) + 1
        if self._entries > MAX_ENTRIES:
            raise Unreadable(f"a search through more than {MAX_ENTRIES:,} files")
        return entries

    def walk(
        self, root: str, cwd: str, enters: Callable[[str, int], bool]
    ) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Everything under `root`, spelt from it, without following links."""
        folders = [(root, 0)]
        while folders:
            folder, depth = folders.pop()
            if enters(folder, depth):
                for entry in self.entries(os.path.join(cwd, folder)):
                    path = os.path.join(folder, entry.name)
                    yield path, entry
                    if entry.is_dir(follow_symlinks=False):
                        folders.append((path, depth + 1))

    def glob(self, pattern: str, cwd: str) -> list[str]:
        components = pattern.split("/")
        found = [""]
        for place, component in enumerate(components, 1):
            slash = "/" * (place < len(components))
            if component == "**" and slash:  # one folder deep in bash, any depth in zsh: take both
                found += [path + "/" for stem in found for path in self._folders(stem, cwd)]
            else:
                found = [stem + name + slash for stem in found for name in self._names(component, stem, cwd)]
        return sorted(path for path in set(found) if path and os.path.lexists(os.path.join(cwd, path)))

    def _folders(self, stem: str, cwd: str) -> list[str]:
        below = self.walk(stem, cwd, lambda path, depth: not (depth and os.path.basename(path)[0] == "."))
        return [path for path, entry in below if entry.is_dir() and entry.name[0] != "."]

    def _names(self, component: str, stem: str, cwd: str) -> list[str]:
        literal = re.sub(r"\[([*?\[])\]", r"\1", component)
        if not _is_wild(re.sub(r"\[[*?\[]\]", "", component)):
            return [literal]
        dotted = component.startswith(".")
        if dotted and fnmatchcase("..", component):
            raise Unreadable(f"the glob {component}, which matches .. before bash 5.2")
        names = (entry.name for entry in self.entries(os.path.join(cwd, stem)))
        return [name for name in names if (dotted or name[0] != ".") and fnmatchcase(name, component)]


def _is_wild(text: str) -> bool:
    return "*" in text or "?" in text or "]" in text.partition("[")[2]


def pattern_of(chunks: list[Text]) -> str | None:
    """The word as an fnmatch pattern, or None if it is no glob."""
    shape = "".join("\0" if chunk.quoted else chunk.text for chunk in chunks)
    if not _is_wild(shape):
        return None
    simple = re.sub(r"\[[!^]?[A-Za-z0-9_.][A-Za-z0-9_.,-]*\]", "", shape)
    if "[" in simple or "\\" in shape:
        raise Unreadable(f"the glob {''.join(chunk.text for chunk in chunks)}")
    return "".join(escaped(chunk.text) if chunk.quoted else chunk.text for chunk in chunks).replace(
        "[^", "[!"
    )


def escaped(text: str) -> str:
    return re.sub(r"([*?\[])", r"[\1]", text)


def is_simple(pattern: str) -> bool:
    """Whether every program reads this pattern as fnmatch does."""
    return set(pattern).isdisjoint("[]{}\\")
