"""Which files find's expression may act on. A test that cannot be told counts as both true and false."""

import os
from collections import deque
from fnmatch import fnmatchcase
from typing import TypeAlias

from toolsluice.effects.shell.globs import is_simple
from toolsluice.effects.shell.syntax import Unreadable
from toolsluice.effects.shell.values import is_known

RUNS = ("-exec", "-execdir", "-ok", "-okdir")
ACTIONS = (*RUNS, "-print", "-print0", "-printf", "-ls", "-delete")
MAX_TERMS = 200

# An operator and its operands, or a term and its values.
_Node: TypeAlias = tuple[str, "list[_Node]", list[str]]
_OPERATORS = (("-o", "-or"), ("-a", "-and"))  # the loosest first


def is_plain(pattern: str) -> bool:
    return is_known(pattern) and is_simple(pattern) and "?" not in pattern


class Expression:
    def __init__(self, terms: list[tuple[str, list[str]]]) -> None:
        if len(terms) > MAX_TERMS:
            raise Unreadable(f"a find with more than {MAX_TERMS} terms")
        names = {name for name, _ in terms}
        self._can_prune = names.isdisjoint(("-depth", "-delete", "-mindepth"))
        self._rest = deque((name, values) for name, values in terms if name not in ("-H", "-P"))
        self._tree = self._parse(0)
        if self._rest or "," in names:  # GNU find reorders the sides of a comma, and so changes its value
            self._tree = ("-print", [], [])
        elif names.isdisjoint(ACTIONS):
            self._tree = ("-a", [self._tree, ("-print", [], [])], [])

    def outcome(self, path: str, entry: os.DirEntry[str]) -> tuple[bool, bool]:
        """Whether an action may be reached, and whether the folder is certainly not entered."""
        reached: set[str] = set()
        _truths(self._tree, path, entry, reached, certain=True)
        return not reached.isdisjoint(ACTIONS), self._can_prune and "-prune" in reached

    def _parse(self, level: int) -> _Node:
        if level == len(_OPERATORS):
            return self._term()
        operands = [self._parse(level + 1)]
        looser = {")", *(name for names in _OPERATORS[:level] for name in names)}
        while self._rest and self._rest[0][0] not in looser:
            if self._rest[0][0] in _OPERATORS[level]:
                self._rest.popleft()
            operands.append(self._parse(level + 1))
        return (_OPERATORS[level][0], operands, []) if operands[1:] else operands[0]

    def _term(self) -> _Node:
        name, values = self._rest.popleft() if self._rest else ("", [])
        if name in ("!", "-not"):
            return ("!", [self._term()], [])
        if name != "(":
            return (name, [], values if all(map(is_plain, values)) else [])
        inner = self._parse(0)
        if self._rest:
            self._rest.popleft()
        return inner


def _truths(
    node: _Node, path: str, entry: os.DirEntry[str], reached: set[str], *, certain: bool
) -> set[bool]:
    name, operands, values = node
    if not operands:
        if name in ACTIONS or (name == "-prune" and certain):
            reached.add(name)
        truth = _test(name, values, path, entry)
        return {True, False} if truth is None else {truth}
    truths = _truths(operands[0], path, entry, reached, certain=certain)
    going = {"-a": {True}, "-o": {False}}.get(name, {True, False})
    for operand in operands[1:]:
        if truths & going:
            sure = certain and truths <= going
            truths = (truths - going) | _truths(operand, path, entry, reached, certain=sure)
    return {not truth for truth in truths} if name == "!" else truths


def _test(name: str, values: list[str], path: str, entry: os.DirEntry[str]) -> bool | None:
    if name in ("-name", "-path") and values:
        return fnmatchcase(entry.name if name == "-name" else path, values[0])
    if name == "-iname" and values and (entry.name + values[0]).isascii():
        return fnmatchcase(entry.name.lower(), values[0].lower())
    if name == "-type" and values in (["f"], ["d"]):
        return (entry.is_file if values == ["f"] else entry.is_dir)(follow_symlinks=False)
    return True if name in ("-prune", "-print", "-print0", "-maxdepth") else None
