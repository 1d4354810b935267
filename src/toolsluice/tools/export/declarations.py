"""One tool as a provider is told of it, worked out once."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from toolsluice.tools.dialect import Schema
from toolsluice.tools.export.outline import Outline, TooIntricate
from toolsluice.tools.export.subsets import Subset
from toolsluice.tools.export.wording import condition, tool_description
from toolsluice.tools.export.writer import NotStrict, Writer
from toolsluice.tools.tool import Tool
from toolsluice.values import dumps

T = TypeVar("T")


class Declaration(NamedTuple):
    description: str
    schema: Schema
    notes: tuple[str, ...] = ()
    cost: Counter[str] | None = None  # only a strict one has it


def per_tool(work: Callable[[Tool], T]) -> Callable[[Tool], T]:
    """Remembers a result for as long as its tool lives. A tool never changes."""
    done: WeakKeyDictionary[Tool, T] = WeakKeyDictionary()

    @wraps(work)
    def remembered(tool: Tool) -> T:
        return done[tool] if tool in done else done.setdefault(tool, work(tool))

    return remembered


def declaration(tool: Tool, subset: Subset, otherwise: Subset | None = None) -> Declaration:
    """The tool in `subset`, or, if that is strict and the tool does not fit, in `otherwise`."""
    notes = []
    try:
        outline = Outline(tool.input_schema)
        try:
            written = Writer(outline, subset)
        except NotStrict as why:
            assert otherwise
            notes.append(f"not strict, because {why}.")
            subset = otherwise
            written = Writer(outline, subset)
    except (TooIntricate, RecursionError):
        # One such tool, perhaps an upstream's, must not take the others with it.
        return Declaration(
            tool_description(tool, condition(tool.input_schema)),
            {"type": "object", "properties": {}, "additionalProperties": True},
            ("not strict, because its schema is too intricate to rewrite. It is in the description.",),
        )
    notes += [f"no value fits the schema of {dumps(name)}." for name in dict.fromkeys(outline.impossible)]
    notes += [f"the argument {dumps(name)} is only in the description." for name in written.unlisted]
    cost = written.spent if subset.strict else None
    return Declaration(tool_description(tool, written.words), written.schema, tuple(notes), cost)
