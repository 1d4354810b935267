"""What is known of a running shell before it runs."""

from typing import NamedTuple

from toolsluice.effects.shell.syntax import Function


class Unknown(str):
    """A value that only the run will tell. Its text is for people, and equals no known value."""

    single: bool  # it is exactly one word
    paths: tuple[str, ...] | None  # if set, it is no option, and names no file but these

    def __new__(cls, text: str, *, single: bool = True, paths: tuple[str, ...] | None = None) -> "Unknown":
        value = super().__new__(cls, text)
        value.single, value.paths = single, paths
        return value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unknown) and (str(self), vars(self)) == (str(other), vars(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((str(self), self.single))


UNKNOWN_INPUT = Unknown("...", single=False)


def is_known(value: str) -> bool:
    return not isinstance(value, Unknown)


def split_names(names: tuple[str, ...], text: str) -> Unknown:
    """File names as they arrive after being split at blanks, as by xargs or an unquoted $(...)."""
    pieces = tuple(dict.fromkeys(piece for name in names for piece in (name, *name.split())))
    if any(piece.startswith("-") or not set(piece).isdisjoint("'\"\\*?[") for piece in pieces):
        return Unknown(text, single=False)
    return Unknown(text, single=False, paths=pieces)


class State(NamedTuple):
    """One state that the shell may be in. Where a command may fail, several are followed side by side."""

    cwd: str  # as the shell spells it, with links unresolved
    variables: frozenset[tuple[str, str]] = frozenset()
    functions: frozenset[Function] = frozenset()
    parameters: tuple[str, ...] | None = None  # $1 and on
    folders: tuple[str, ...] = ()  # the stack of pushd

    def variable(self, name: str) -> str | None:
        return next((value for key, value in self.variables if key == name), None)

    def assign(self, name: str, value: str) -> "State":
        others = (pair for pair in self.variables if pair[0] != name)
        return self._replace(variables=frozenset((*others, (name, value))))


States = tuple[State, ...]


class Flow(NamedTuple):
    """How a command may end, and what it prints."""

    succeeded: States
    failed: States
    output: str = UNKNOWN_INPUT

    @property
    def ended(self) -> States:
        return tuple(dict.fromkeys(self.succeeded + self.failed))


def either(state: State, output: str = UNKNOWN_INPUT) -> Flow:
    return Flow((state,), (state,), output)
