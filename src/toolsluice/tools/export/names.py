"""Names that every provider takes."""

import re
from collections.abc import Iterable

from toolsluice.errors import RegistryError


def aliases(names: Iterable[str]) -> dict[str, str]:
    """Each name's alias, which depends on no other name. A safe name is its own alias."""
    owners: dict[str, str] = {}
    for name in names:
        safe = alias(name)
        if owners.setdefault(safe, name) != name:
            raise RegistryError(
                f"The tools {owners[safe]!r} and {name!r} would both be exported as {safe!r}. Rename one."
            )
    return {name: safe for safe, name in owners.items()}


def alias(name: str) -> str:
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    from hashlib import sha256

    # Always with the digest: `a.b` must not change its alias on the day that `a_b` is registered.
    stem = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
    return f"{stem[:55]}_{sha256(name.encode()).hexdigest()[:8]}"
