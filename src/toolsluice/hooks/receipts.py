"""What each install changed, kept in the state folder so that it can be put back."""

import base64
import contextlib
import hashlib
import json
import os
import stat
from pathlib import Path
from typing import NamedTuple

from toolsluice.hooks.wiring import Scope
from toolsluice.store.keys import new_id, state_folder


class Receipt(NamedTuple):
    path: str
    host: str | None  # None for a policy file, which hosts share
    scope: Scope
    project: str
    policy: str
    before: bytes | None  # None if there was no file
    after: bytes
    folders: list[str]  # made for it, innermost first

    def keep(self) -> None:
        contents = {"before": _packed(self.before), "after": _packed(self.after)}
        os.makedirs(state_folder(), mode=0o700, exist_ok=True)
        write(str(_file(self.path)), json.dumps(self._asdict() | contents).encode(), 0o600)

    def discard(self) -> None:
        _file(self.path).unlink(missing_ok=True)
        for folder in self.folders:
            with contextlib.suppress(OSError):  # something else has come to live there
                os.rmdir(folder)


def receipts() -> dict[str, Receipt]:
    """By path. Without its receipt a file still loses the hook, only not byte for byte."""
    found = {}
    for file in sorted(Path(state_folder(), "installs").glob("*.json")):
        with contextlib.suppress(ValueError, TypeError, KeyError):
            fields = json.loads(file.read_bytes())
            contents = {name: _unpacked(fields[name]) for name in ("before", "after")}
            found[fields["path"]] = Receipt(**fields | contents)
    return found


def read(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        return None


def missing_folders(path: str) -> list[str]:
    return [str(folder) for folder in Path(os.path.realpath(path)).parents if not folder.exists()]


def write(path: str, data: bytes | None, mode: int = 0o644) -> None:
    """Whole or not at all, through links, and with the file's own mode and owner. None removes the file."""
    path = os.path.realpath(path)
    if data is None:
        return os.unlink(path)
    for folder in reversed(missing_folders(path)):
        os.mkdir(folder)
        os.chmod(folder, 0o755)  # whatever an administrator's umask, every user's host must read it
    old, draft = os.stat(path) if os.path.exists(path) else None, f"{path}.{new_id()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if old and os.geteuid() == 0:
            os.chown(draft, old.st_uid, old.st_gid)
        os.chmod(draft, stat.S_IMODE(old.st_mode) if old else mode)
        return os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _file(path: str) -> Path:
    return Path(state_folder(), "installs", f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}.json")


def _packed(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def _unpacked(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text)
