"""The `sandbox` key of a policy's files, as one set of settings."""

from collections.abc import Sequence

from toolsluice.durations import seconds
from toolsluice.policy.chain import Source
from toolsluice.policy.file import SandboxTable, listed
from toolsluice.policy.layers import at
from toolsluice.policy.model import Sandbox


def sandbox_of(chain: Sequence[Source]) -> Sandbox | None:
    """It is on if any file says so, and opens only as far as each of those files does."""
    stated = [_settings(source) for source in chain if source.file.sandbox is not False]
    if not stated:
        return None
    return Sandbox(
        network=all(one.network for one in stated),
        read=tuple(path for path in stated[-1].read if all(path in one.read for one in stated)),
        env=tuple(name for name in stated[-1].env if all(name in one.env for one in stated)),
        timeout=min(one.timeout for one in stated),
        memory_mb=min(one.memory_mb for one in stated),
        processes=min(one.processes for one in stated),
    )


def _settings(source: Source) -> Sandbox:
    table, default = source.file.sandbox, Sandbox()
    if not isinstance(table, SandboxTable):
        return default
    with at(f"{source.name}: [sandbox]"):
        names = tuple(name.strip() for name in listed(table.env))
        for name in names:
            if name.upper().startswith("TOOLSLUICE_"):
                raise ValueError(f"env: {name} is the gate's own, and no command gets it.")
            if not name.isidentifier():
                raise ValueError(f'env: "{name}" is not the name of a variable. Give names, not values.')
        for path in listed(table.read):
            if not path.strip() or "*" in path:
                raise ValueError(f'read: "{path}" must be one file or folder, with no wildcard.')
        timeout = default.timeout if table.timeout is None else seconds(table.timeout)
        if timeout > default.timeout:
            raise ValueError("timeout: a command can have at most 10 minutes.")
    paths = tuple(source.locate(path.strip()) for path in listed(table.read))
    memory, processes = table.memory_mb or default.memory_mb, table.processes or default.processes
    return Sandbox(table.network, paths, names, timeout, memory, processes)
