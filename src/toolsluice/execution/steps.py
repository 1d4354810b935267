"""The language between the pipeline and its drivers.

The pipeline is a generator. Where it would run someone else's code, or wait, it yields a `Work` and is sent
the `Outcome`. So one pipeline serves both `call` and `acall`.
"""

import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from toolsluice.store.database import Bell

T = TypeVar("T")


class Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None
    started: bool = True  # False if the work never began, so that nothing can have changed
    abandoned: bool = False  # the waiting ended, but the work goes on


class Work(NamedTuple):
    function: Callable[[], Any]
    timeout: float | None  # None: no deadline, and a sync function stays on the caller's thread
    is_async: bool = False
    late: Callable[[Outcome], object] | None = None  # is told how abandoned work ends
    lingers: bool = False  # it waits for a person, so an event loop must not run it, deadline or none


Steps: TypeAlias = Generator[Work, Outcome, T]


class DeadlinePassed(Exception):
    """The gate stopped waiting. A TimeoutError that the tool itself raises is an ordinary exception."""


class Unconfirmed(Exception):
    """The tool returned, but its postcondition was not seen to hold. The model may read `words`."""

    def __init__(self, cause: str, words: str = "") -> None:
        super().__init__(cause)
        self.words = words


def sleep(seconds: float) -> Work:
    return Work(partial(time.sleep, seconds), timeout=seconds + 60)


def listen(bell: Bell, heard: int, seconds: float) -> Work:
    return Work(partial(bell.wait, heard, seconds), timeout=bell.poll + 60)
