"""find's expression: where it looks, what it runs, and which files it may hand on."""

from collections import deque
from fnmatch import fnmatchcase
from typing import NamedTuple

from toolsluice.effects.shell.find_expression import ACTIONS, RUNS, Expression, is_plain
from toolsluice.effects.shell.knowledge import VALUE_ROLES, Entry
from toolsluice.effects.shell.report import Report
from toolsluice.effects.shell.values import Unknown, is_known

_BRANCHES = ("-o", "-or", ",", "(", ")", "-prune")


class Search(NamedTuple):
    roots: list[str]
    terms: list[tuple[str, list[str]]]  # each test, operator and action, with its values

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.terms)

    @property
    def commands(self) -> list[tuple[str, list[str]]]:
        return [(name, values) for name, values in self.terms if name in RUNS]

    @property
    def prints_paths(self) -> bool:
        return [name for name, _ in self.terms if name in ACTIONS] in ([], ["-print"], ["-print0"])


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
        if name in RUNS:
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

    expression, pruned = Expression(search.terms), set[str]()

    def enters(folder: str, depth: int) -> bool:
        is_excluded = folder in pruned or any(fnmatchcase(folder + "/", pattern) for pattern in excluded)
        return depth != deepest and not is_excluded

    wanted = next((value for name, value, negated in tests if name == "-name" and not negated), "*")
    found = []
    for root in search.roots:
        report.search(root, wanted, cwd)
        found.append(root)
        pruned.clear()
        for path, entry in report.lister.walk(root, cwd, enters):
            report.spend(len(search.terms) // 20)
            acts, prunes = expression.outcome(path, entry)
            found += [path] * acts
            pruned.update([path] * prunes)
    return tuple(found)


def _certain_tests(search: Search) -> list[tuple[str, str, bool]]:
    """Tests that every file must pass before any action. Each is a name, a value, and whether negated."""
    tests, negated = [], False
    for name, values in [] if search.has("-o", "-or", ",") else search.terms:
        if name in ACTIONS or name in _BRANCHES:
            break
        if values and is_plain(values[0]):
            tests.append((name, values[0], negated))
        negated = name in ("!", "-not") and not negated
    return tests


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
