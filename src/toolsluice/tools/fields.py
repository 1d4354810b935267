"""Field paths such as `lines.price`: dots descend, lists are transparent, and `*` is any key of a map.

A key that itself contains dots is reached by the same spelling, at any level. The empty path is the whole.
"""

from collections.abc import Callable, Iterator, Mapping

from toolsluice.values import Json


def steps(keys: Mapping[str, object], path: str) -> Iterator[tuple[str, str | None]]:
    """Each key that `path` can begin with, and what is then left of the path (None at its end)."""
    if path == "*" or path.startswith("*."):
        rest = path[2:] if path != "*" else None
        yield from ((key, rest) for key in keys)
        return
    if path in keys:
        yield path, None
    dot = path.find(".")
    while dot >= 0:
        if path[:dot] in keys:
            yield path[:dot], path[dot + 1 :]
        dot = path.find(".", dot + 1)


def values_at(value: Json, path: str | None) -> Iterator[Json]:
    """Every value at `path`: a list's items one by one, and a null like any other value."""
    if isinstance(value, list):
        for item in value:
            yield from values_at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict):
        for key, rest in steps(value, path):
            yield from values_at(value[key], rest)


def replace_at(value: Json, path: str | None, change: Callable[[Json], Json]) -> Json:
    """`value` with `change` applied to all that `values_at` gives. The original is left as it was."""
    if isinstance(value, list):
        return [replace_at(item, path, change) for item in value]
    if not path:
        return change(value)
    if not isinstance(value, dict):
        return value
    changed = dict(value)
    for key, rest in steps(value, path):
        changed[key] = replace_at(changed[key], rest, change)
    return changed
