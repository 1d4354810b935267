"""A function that the gate calls for a tool (its handler, a check, a preview), and what to pass to it."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MethodType
from typing import Literal, NamedTuple

from toolsluice.errors import Refusal


class Source(NamedTuple):
    """Where one parameter's value comes from."""

    parameter: str
    origin: Literal["argument", "injected", "gate"]
    name: str
    fallback: Callable[[], object] | None = None  # for a value that is absent; None leaves it to the function
    required: bool = False
    takes_none: bool = False


class Hook(NamedTuple):
    function: Callable[..., object]
    is_async: bool
    sources: tuple[Source, ...]
    takes_rest: bool  # gets every argument, named in its signature or not
    is_method: bool = False  # still lacks its `self`

    @property
    def needs(self) -> frozenset[str]:
        """The injected values that it cannot do without."""
        return frozenset(source.name for source in self.sources if source.required)

    def bound_to(self, instance: object) -> "Hook":
        if not self.is_method:
            return self
        return self._replace(function=MethodType(self.function, instance), is_method=False)

    def prepare(
        self, arguments: Mapping[str, object], supplied: Mapping[str, object]
    ) -> Callable[[], object]:
        """The call, ready to make. Raises Refusal if an injected value is missing."""
        keywords = dict(arguments) if self.takes_rest else {}
        for parameter, origin, name, fallback, required, takes_none in self.sources:
            values = arguments if origin == "argument" else supplied
            if name in values and (origin != "injected" or takes_none or values[name] is not None):
                keywords[parameter] = values[name]
            elif required:
                raise _unavailable(name)
            elif fallback:
                keywords[parameter] = fallback()
            else:
                keywords.pop(parameter, None)  # an argument must never stand in for an injected value
        return partial(self.function, **keywords)


def _unavailable(name: str) -> Refusal:
    remedy = {"user": "with user=...", "tenant": "with a user who has a tenant"}
    return Refusal(
        "unavailable",
        "This tool is not set up for this session. Nothing ran, and a retry will not help. Tell the user.",
        cause=f'The tool needs the injected value "{name}". Open the session '
        + remedy.get(name, f'with inject={{"{name}": ...}}')
        + ".",
    )
