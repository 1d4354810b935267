"""What all built-in tools share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from toolsluice.call import Call
from toolsluice.effects.coding import CODING_TOOLS
from toolsluice.errors import ToolError
from toolsluice.tools.function import tool
from toolsluice.tools.tool import Tool


def builtin(name: str, tag: str, timeout: float = 60) -> Callable[[Callable[..., object]], Tool]:
    """Makes the preset's tool of that name out of a function."""
    known = CODING_TOOLS[name]

    def declare(function: Callable[..., object]) -> Tool:
        vars(function)["builtin"] = name  # see Call.builtin
        return tool(
            function,
            name=name,
            behavior=known.behavior,
            kinds=known.kinds,
            tags={tag},
            effects_only=True,
            timeout=timeout,
        )

    return declare


def require_judged(call: Call, path: str) -> None:
    """A link may be swapped even between the analysis of a path and its binding."""
    if not any(effect.kind != "opaque" and effect.target == path for effect in call.effects):
        raise ToolError(f"{path} is not a plain path, or a link in it changed during the call.")


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror or error}.") from None
    except UnicodeError:
        raise ToolError(f"{path} is not UTF-8 text.") from None
