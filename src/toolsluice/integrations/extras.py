"""Says which extra is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'This integration needs toolsluice\'s "{name}" extra ({error}). '
            f'Install it from the checkout: pip install ".[{name}]"',
            name=error.name,
        ) from None
