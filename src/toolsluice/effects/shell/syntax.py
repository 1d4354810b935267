"""The shapes of bash that are understood. Anything else is `Unreadable`."""

from typing import Literal, NamedTuple, TypeAlias


class Unreadable(Exception):
    """The text is not understood, or is past a limit. The message says what stood in the way."""


class Node:
    """A command. These are plain classes: mypy does not finish on a recursive union of so many tuples."""


class Text(NamedTuple):
    text: str
    quoted: bool


class Variable(NamedTuple):
    name: str
    quoted: bool
    operator: str = ""  # the `:-` of ${name:-word}
    operand: tuple["Part", ...] = ()


class Substitution(NamedTuple):
    body: Node
    quoted: bool
    process: bool = False  # <(...) or >(...)


class Arithmetic(NamedTuple):
    expression: tuple["Part", ...]
    quoted: bool


Part: TypeAlias = Text | Variable | Substitution | Arithmetic


class Word(NamedTuple):
    parts: tuple[Part, ...]
    source: str


class Redirect:
    """Mutable, because a here-document's body comes only after the end of its line."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor = descriptor
        self.operator = operator
        self.target = target


class Simple(Node):
    def __init__(
        self, assignments: tuple[Word, ...], words: tuple[Word, ...], redirects: tuple[Redirect, ...]
    ) -> None:
        self.assignments = assignments
        self.words = words
        self.redirects = redirects


class Block(Node):
    def __init__(self, items: tuple[Node, ...]) -> None:
        self.items = items


class Chain(Node):
    def __init__(self, first: Node, rest: tuple[tuple[str, Node], ...]) -> None:
        self.first = first
        self.rest = rest  # each with its && or ||


class Pipeline(Node):
    def __init__(self, stages: tuple[Node, ...]) -> None:
        self.stages = stages


class Enclosed(Node):
    def __init__(self, how: Literal["subshell", "background", "negated"], body: Node) -> None:
        self.how = how
        self.body = body


class Redirected(Node):
    def __init__(self, body: Node, redirects: tuple[Redirect, ...]) -> None:
        self.body = body
        self.redirects = redirects


class If(Node):
    def __init__(self, condition: Node, then: Node, otherwise: Node) -> None:
        self.condition = condition
        self.then = then
        self.otherwise = otherwise


class While(Node):
    def __init__(self, condition: Node, body: Node) -> None:
        self.condition = condition
        self.body = body


class For(Node):
    def __init__(self, name: str, items: tuple[Word, ...], body: Node) -> None:
        self.name = name
        self.items = items
        self.body = body


class Case(Node):
    def __init__(self, words: tuple[Word, ...], bodies: tuple[Node, ...]) -> None:
        self.words = words  # the subject and every pattern
        self.bodies = bodies


class Test(Node):
    def __init__(self, words: tuple[Word, ...]) -> None:
        self.words = words  # what stands between [[ and ]]


class Function(Node):
    def __init__(self, name: str, body: Node) -> None:
        self.name = name
        self.body = body
