"""Turns words into arguments, in bash's order: braces, `~`, variables and substitutions, splitting, globs."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import groupby

from toolsluice.effects.shell.braces import Parts, expand_braces
from toolsluice.effects.shell.globs import is_simple, pattern_of
from toolsluice.effects.shell.grammar import ASSIGNMENT
from toolsluice.effects.shell.report import Report
from toolsluice.effects.shell.syntax import (
    Arithmetic,
    Node,
    Part,
    Substitution,
    Text,
    Unreadable,
    Variable,
    Word,
)
from toolsluice.effects.shell.values import State, Unknown, is_known, split_names

_NUMBER = Unknown("$((...))", paths=())


class Expander:
    def __init__(self, report: Report, state: State, substitute: Callable[[Node, State], str]) -> None:
        self.report = report
        self.state = state
        self._substitute = substitute

    def arguments(self, word: Word) -> list[str]:
        if word.parts == (Variable("@", True),) and self.state.parameters is not None:
            return list(self.state.parameters)
        if re.match(r"=\w", word.source):
            self.report.opaque(f"{word.source}, which is a program's path in zsh")
        try:
            words = expand_braces(word)
            if len(words) > 1 and "~" in word.source and ASSIGNMENT.match(word.source):
                raise Unreadable(f"the ~ in {word.source}")
            return [argument for parts in words for argument in self._fields(self._tilde(parts, word))]
        except Unreadable as error:
            self.report.opaque(str(error))
            return [Unknown(self.text(word.parts), single=False)]

    def value(self, word: Word) -> str:
        """One string, neither split nor globbed: an assignment or a here-string."""
        return self.text(self._tilde(word.parts, word))

    def assignment(self, word: Word) -> tuple[str, str]:
        first, *others = self._tilde(word.parts, word)
        assert isinstance(first, Text)
        name, _, start = first.text.partition("=")
        value = self.text((Text(start, True), *others) if start else tuple(others))
        if name.endswith("+"):
            return name[:-1], Unknown(f"${name[:-1]}{value}")
        return name, value

    def text(self, parts: Parts) -> str:
        values = [self._evaluate(part) for part in parts]
        if len(values) == 1:
            only = values[0]
            return only if is_known(only) or only == _NUMBER else Unknown(only)
        text = "".join(values)
        self.report.spend(len(text) // 100)
        return text if all(map(is_known, values)) else Unknown(text)

    def _tilde(self, parts: Parts, word: Word) -> Parts:
        if "~" not in word.source:
            return parts
        merged: list[Part] = []  # braces leave unquoted text in pieces
        for plain, group in groupby(parts, lambda part: isinstance(part, Text) and not part.quoted):
            pieces = list(group)
            merged += (
                [Text("".join(p.text for p in pieces if isinstance(p, Text)), False)] if plain else pieces
            )
        assignment = ASSIGNMENT.match(word.source)
        result: list[Part] = []
        for place, part in enumerate(merged):
            if not isinstance(part, Text) or part.quoted:
                result.append(part)
                continue
            starts = [rf"(?<=^{re.escape(assignment[0])})"] * (place == 0) + ["(?<=:)"] if assignment else []
            starts = starts or ["^" if place == 0 else "(?!)"]
            first, *others = re.split(f"(?:{'|'.join(starts)})~", part.text)
            result += [Text(first, False)] * bool(first)
            for number, other in enumerate(others, 1):
                ends_word = not other and number == len(others) and place == len(merged) - 1
                if not (ends_word or other.startswith("/")):
                    self.report.opaque(f"the ~ in {word.source}")
                result += [Text(self.report.site.home, True), Text(other, False)]
        return tuple(result)

    def _fields(self, parts: Parts) -> list[str]:
        values = [(self._evaluate(part), part) for part in parts]
        self.report.spend(1 + sum(len(value) for value, _ in values) // 100)
        if not all(is_known(value) for value, _ in values):
            return [_unknown_field(values)]
        fields: list[list[Text]] = [[]]
        for value, part in values:
            if part.quoted or isinstance(part, Text):
                fields[-1] += [Text(value, part.quoted)] * bool(value or part.quoted)
                continue
            first, *others = re.split("[ \t\n]+", value)
            fields[-1] += [Text(first, False)] * bool(first)
            fields += [[Text(other, False)] * bool(other) for other in others]
        return [argument for field in fields if field for argument in self._globbed(field)]

    def _globbed(self, chunks: list[Text]) -> list[str]:
        pattern = pattern_of(chunks)
        matches = self.report.glob(pattern, self.state.cwd) if pattern else []
        return matches or ["".join(chunk.text for chunk in chunks)]

    def _evaluate(self, part: Part) -> str:
        if isinstance(part, Text):
            return part.text
        if isinstance(part, Variable):
            return self._variable(part)
        if isinstance(part, Arithmetic):
            return self._arithmetic(part)
        return self._output(part)

    def _output(self, part: Substitution) -> str:
        output = self._substitute(part.body, self.state)
        if part.process:
            return Unknown("<(...)", paths=())
        if isinstance(output, Unknown):
            # Bash drops NULs, which would join the names that they separate.
            return Unknown("$(...)", paths=None if output.single else output.paths)
        return output.rstrip("\n")

    def _arithmetic(self, part: Arithmetic) -> str:
        # Bash evaluates a variable's value in turn, and runs any substitution that it finds in a subscript.
        values = [self._evaluate(inner) for inner in part.expression]
        text = "".join("0" if value == _NUMBER else value for value in values)
        names = re.findall(r"[A-Za-z_]\w*", text)
        numeric = all(is_number(self.state.variable(name) or "") for name in names)
        plain = re.fullmatch(r"[\w\s+*/%()<>!&|?:-]*", text, re.ASCII) and not re.search(r"\+\+|--", text)
        if not (numeric and plain and all(is_known(value) or value == _NUMBER for value in values)):
            self.report.opaque(f"the arithmetic $(({text}))")
        return _NUMBER

    def _variable(self, part: Variable) -> str:
        value = self._lookup(part.name)
        operand = self.text(part.operand)
        if not part.operator:
            return value
        if part.operator == "length":
            return _NUMBER
        if is_known(value) and part.operator in (":-", "-") and value:
            return value
        plain = all(isinstance(piece, Text) for piece in part.operand) and is_simple(operand)
        if is_known(value) and part.operator[0] in "#%" and plain and len(value) < 4096:
            self.report.spend(len(value) // 10)
            return _trimmed(value, part.operator, operand)
        return Unknown(f"${{{part.name}{part.operator}{operand}}}", single=part.name != "@")

    def _lookup(self, name: str) -> str:
        parameters = self.state.parameters
        if name in ("?", "$", "#"):
            return _NUMBER
        if name.isdigit() and int(name) and parameters is not None:
            if all(not isinstance(value, Unknown) or value.single for value in parameters):
                return parameters[int(name) - 1] if int(name) <= len(parameters) else ""
            return Unknown(f"${name}")
        value = {"HOME": self.report.site.home, "PWD": self.state.cwd}.get(name, self.state.variable(name))
        if value is not None:
            return value
        if name.isidentifier() and not self.report.knowledge.variable_is("public", name):
            self.report.opaque(f"${name}, which may hold a secret", hides=())
        return Unknown(f"${name}", single=name != "@")


def is_number(value: str) -> bool:
    return value == _NUMBER or (is_known(value) and re.fullmatch("-?[0-9]+", value) is not None)


def _unknown_field(values: list[tuple[str, Part]]) -> Unknown:
    text = "".join(value for value, _ in values)
    only, part = values[0]
    if len(values) == 1 and isinstance(only, Unknown) and only.paths is not None:
        if only == _NUMBER:
            return Unknown(text)  # it may be negative, and so an option
        if isinstance(part, Substitution) and part.quoted and not part.process:
            return Unknown(text, paths=(*only.paths, ""))
        return only if part.quoted else split_names(only.paths, text)
    return Unknown(text, single=all(_stays_whole(value, part) for value, part in values))


def _stays_whole(value: str, part: Part) -> bool:
    if isinstance(part, Variable) and part.name == "@":
        return False
    return part.quoted or value == _NUMBER or (is_known(value) and set(value).isdisjoint(" \t\n*?["))


def _trimmed(value: str, operator: str, pattern: str) -> str:
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(value) - length
        removed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if fnmatchcase(removed, pattern):
            return kept
    return value
