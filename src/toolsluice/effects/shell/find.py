"""find's expression: where it looks, what it runs, and which files it may hand on."""

import os
from collections import deque
from fnmatch import fnmatchcase
from typing import NamedTuple

from toolsluice.effects.shell.globs import is_simple
from toolsluice.effects.shell.knowledge import VALUE_ROLES, Entry
from toolsluice.effects.shell.report import Report
from toolsluice.effects.shell.values import Unknown, is_known

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_ACTIONS = (*_RUNS, "-print", "-print0", "-printf", "-ls", "-delete")
_BRANCHES = ("-o", "-or", ",", "(", ")", "-prune")


class Search(NamedTuple):
    roots: list[str]
    terms: list[tuple[str, list[str]]]  # each test, operator and action, with its values

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.terms)

    @property
    def commands(self) -> list[tuple[str, list[str]]]:
        return [(name, values) for name, values in self.terms if name in _RUNS]

    @property
    def prints_paths(self) -> bool:
        return [name for name, _ in self.terms if name in _ACTIONS] in ([], ["-print"], ["-print0"])


def read_search(entry: Entry, arguments: list[str]) -> Search:
    rest = deque(arguments)
    terms: list[tuple[str, list[str]]] = []
    while rest and rest[0] in ("-H", "-L", "-P"):
        terms.append((rest.popleft(), []))
    roots = []
    while rest and not rest[0].startswith("-") and rest[0] not in ("(", "!"):
        roots.append(rest.popleft())
    while rest:
        name = rest.popleft()
        values: list[str] = []
        if name in _RUNS:
            while rest and not (values[-1:] == [";"] or values[-2:] == ["{}", "+"]):
                values.append(rest.popleft())
        elif rest and entry.options.get(name, set()) & VALUE_ROLES:
            values.append(rest.popleft())
        terms.append((name, values))
    return Search(roots or ["."], terms)


def found_files(report: Report, search: Search, cwd: str) -> tuple[str, ...] | None:
    """At least the files that the search finds, or None if they cannot be told."""
    if search.has("-L", "-follow") or not all(map(is_known, search.roots)):
        return None
    tests = _certain_tests(search)
    depths = [values[0] for name, values in search.terms if name == "-maxdepth" and values]
    deepest = int(depths[-1]) if depths and depths[-1].isdecimal() else None
    excluded = [
        value for name, value, negated in tests if name == "-path" and negated and value.endswith("/*")
    ]

    def enters(folder: str, depth: int) -> bool:
        return depth != deepest and not any(fnmatchcase(folder + "/", pattern) for pattern in excluded)

    wanted = next((value for name, value, negated in tests if name == "-name" and not negated), "*")
    found = []
    for root in search.roots:
        report.search(root, wanted, cwd)
        found.append(root)
        below = report.lister.walk(root, cwd, enters)
        found += [path for path, entry in below if all(_passes(path, entry, *test) for test in tests)]
    return tuple(found)


def _certain_tests(search: Search) -> list[tuple[str, str, bool]]:
    """Tests that every file must pass before any action. Each is a name, a value, and whether negated."""
    tests, negated = [], False
    for name, values in [] if search.has("-o", "-or", ",") else search.terms:
        if name in _ACTIONS or name in _BRANCHES:
            break
        if values and is_known(values[0]) and is_simple(values[0]) and "?" not in values[0]:
            tests.append((name, values[0], negated))
        negated = name in ("!", "-not") and not negated
    return tests


def _passes(path: str, entry: os.DirEntry[str], name: str, value: str, negated: bool) -> bool:
    if name in ("-name", "-path"):
        return fnmatchcase(entry.name if name == "-name" else path, value) != negated
    if name == "-iname" and not negated:
        return fnmatchcase(entry.name.casefold(), value.casefold())
    if name == "-type" and value in ("f", "d"):
        is_type = entry.is_file if value == "f" else entry.is_dir
        return is_type(follow_symlinks=False) != negated
    return True


def filled(words: list[str], placeholder: str, files: tuple[str, ...] | None, *, single: bool) -> list[str]:
    """Put the files where the placeholder stands, as find and `xargs -I` do."""
    result: list[str] = []
    for word in words:
        if placeholder not in word:
            result.append(word)
        elif files is None or not is_known(word) or word.startswith("-"):
            result.append(Unknown(word.replace(placeholder, "..."), single=single))
        else:
            paths = tuple(word.replace(placeholder, file) for file in files)
            result.append(Unknown(word, single=single, paths=paths))
    return result
