"""Where policy files are found."""

import os
import sys

FILE_NAME = "toolsluice.toml"
LOCK_NAME = "toolsluice.lock"

# Always extended where it exists. No variable moves it: whoever could set one could drop the baseline.
SYSTEM_POLICY = {
    "darwin": f"/Library/Application Support/toolsluice/{FILE_NAME}",
    "win32": rf"C:\ProgramData\toolsluice\{FILE_NAME}",
}.get(sys.platform, f"/etc/toolsluice/{FILE_NAME}")


def lock_beside(policy: str) -> str:
    return os.path.join(os.path.dirname(policy), LOCK_NAME)


def nearest_policy(folder: str = ".") -> str | None:
    """The toolsluice.toml in this folder or the closest one above it."""
    folder = os.path.abspath(folder)
    while not os.path.lexists(path := os.path.join(folder, FILE_NAME)):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return path
