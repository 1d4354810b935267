"""Follow a path as the kernel would, and keep each name that it goes by on the way."""

import os
import stat
from typing import NamedTuple

MAX_LINKS = 40  # Linux's own limit
MAX_PATH = 4096

# Links whose targets depend on the process that follows them, which is not the gate's.
STREAMS = frozenset({"/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd"})
_SELF = frozenset({"/proc/self", "/proc/thread-self"})
_PROCESS_LINKS = frozenset({"cwd", "root", "exe", "fd", "map_files"})


class Trail(NamedTuple):
    path: str  # absolute, and with no link left in it
    spellings: tuple[str, ...] = ()  # as written, and after each link
    ignores_case: bool = False
    doubt: str | None = None  # why `path` may not be the file that a tool would reach


def resolve(path: str, cwd: str) -> str:
    """The absolute path with `..` and links resolved, whether or not the file exists. Never raises."""
    return follow(path, cwd).path


def inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it. Both are resolved."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def expand_home(path: str, home: str) -> str:
    if path == "~" or path.startswith("~/"):
        return home + path[1:]
    return os.path.expanduser(path) if path.startswith("~") and path.isprintable() else path


def tidy(path: str) -> str:
    """An absolute path with `.` and `..` taken out by its text alone."""
    return "/" + os.path.normpath(path).lstrip("/")


def status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (OSError, ValueError):
        return None


def follow(path: str, cwd: str, *, last_link: bool = True) -> Trail:
    written = os.path.join(cwd, path)
    if "\0" in written:  # a C program stops reading there
        return follow(written.partition("\0")[0], cwd)._replace(doubt="holds a NUL character")
    if len(path) > MAX_PATH:
        return Trail(tidy(written), doubt=f"is longer than {MAX_PATH} characters")
    forms = [tidy(written)]
    ahead = written.split("/")[::-1]
    here, ignores_case, doubt = "", False, None
    while ahead:
        name = ahead.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            if _is_process_link(here, name):
                doubt = "leads through another process's files"
            here, target, folds = _step(here, name, cwd)
            ignores_case = ignores_case if folds is None else folds
            if target is None or not (ahead or last_link):
                continue
            if len(forms) > 2 * MAX_LINKS:
                return Trail(forms[0], doubt="leads into a loop of links")
            forms.append(tidy("/".join([here, *reversed(ahead)])))
            here = "" if target.startswith("/") else here.rpartition("/")[0]
            ahead += target.split("/")[::-1]
            forms.append(tidy("/".join([here, *reversed(ahead)])))
    here = here or "/"
    return Trail(here, tuple(form for form in dict.fromkeys(forms) if form != here), ignores_case, doubt)


def _is_process_link(folder: str, name: str) -> bool:
    if folder in STREAMS:
        return True
    return folder.startswith("/proc/") and name in _PROCESS_LINKS


def _step(folder: str, name: str, cwd: str) -> tuple[str, str | None, bool | None]:
    """The entry's path, its target if it is a link, and whether its folder ignores case, if that shows."""
    path = f"{folder}/{name}"
    if folder in _SELF:
        return path, {"cwd": cwd, "root": "/"}.get(name), None
    if (
        path in _SELF
        or path in STREAMS
        or folder.startswith(("/proc/self/", "/proc/thread-self/", "/dev/fd"))
    ):
        return path, None, None
    found = status(path)
    if found is None:
        return path, None, None
    folds = None
    if name.swapcase() != name:
        twin = status(f"{folder}/{name.swapcase()}")
        folds = twin is not None and os.path.samestat(found, twin)
    try:
        if folds:
            path = f"{folder}/{_as_stored(folder, name)}"
        return path, os.readlink(path) if stat.S_ISLNK(found.st_mode) else None, folds
    except OSError:
        return path, None, folds


def _as_stored(folder: str, name: str) -> str:
    names = os.listdir(folder or "/")
    if name in names:
        return name
    wanted = fold(name)
    return next((stored for stored in names if fold(stored) == wanted), name)


def fold(text: str) -> str:
    """One form for all the spellings that a file system which ignores case takes as the same."""
    if text.isascii():
        return text.lower()
    import unicodedata

    return unicodedata.normalize("NFC", text.casefold())
