"""Reaches a resolved path without following any link, so that one swapped in after the decision is met."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import BinaryIO

_NO_LINK = getattr(os, "O_NOFOLLOW", 0)
_FOLDER = getattr(os, "O_DIRECTORY", 0) | _NO_LINK
_PASSING = getattr(os, "O_PATH", os.O_RDONLY) | _FOLDER
_BINARY = getattr(os, "O_BINARY", 0)
_SWAPPED = "a part of the path is a link or a file, where a folder was expected"


@contextmanager
def beside(path: str) -> Iterator[tuple[int | None, str]]:
    """The path as a `dir_fd` and a name in it. Windows has no such thing, so there it is only checked."""
    folder, name = os.path.split(path)
    if os.open not in os.supports_dir_fd:
        if os.path.realpath(folder) != os.path.normpath(folder):
            raise OSError(errno.ENOTDIR, _SWAPPED)
        yield None, path
        return
    descriptor = os.open("/", _PASSING)
    try:
        for part in filter(None, folder.split("/")):
            try:
                inner = os.open(part, _PASSING, dir_fd=descriptor)
            except OSError as error:
                is_swapped = error.errno in (errno.ELOOP, errno.ENOTDIR)
                raise OSError(errno.ENOTDIR, _SWAPPED) if is_swapped else error from None
            os.close(descriptor)
            descriptor = inner
        yield descriptor, name or "."
    finally:
        os.close(descriptor)


def status(path: str) -> os.stat_result | None:
    try:
        with beside(path) as (folder, name):
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except (FileNotFoundError, NotADirectoryError):
        return None


def opened(path: str) -> BufferedReader:
    """A regular file, to read. A pipe or a device is refused without waiting for it."""
    with beside(path) as (folder, name):
        descriptor = os.open(
            name, os.O_RDONLY | _NO_LINK | _BINARY | getattr(os, "O_NONBLOCK", 0), dir_fd=folder
        )
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    return open(descriptor, "rb")


def listing(path: str) -> dict[str, bool]:
    """A folder's names, and whether each is a folder."""
    with beside(path) as (folder, name):
        place = name if folder is None else os.open(name, os.O_RDONLY | _FOLDER, dir_fd=folder)
    try:
        with os.scandir(place) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    finally:
        if isinstance(place, int):
            os.close(place)


@contextmanager
def replacing(path: str, mode: int | None, draft: str) -> Iterator[BinaryIO]:
    """A file that takes the path's place whole, or not at all. Until then it has the name `draft`."""
    old = status(path)
    with beside(path) as (folder, name):
        draft = os.path.join(os.path.dirname(name), draft)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY
        descriptor = os.open(draft, flags, 0o666 if mode is None else 0o600, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                if old and os.name == "posix":
                    with suppress(OSError):  # only root can keep another user's ownership
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                if mode is not None and os.name == "posix":
                    os.fchmod(descriptor, mode)
                if old:  # or a power cut could lose both versions
                    os.fsync(descriptor)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise


def make_folder(path: str, mode: int = 0o777) -> None:
    with beside(path) as (folder, name):
        os.mkdir(name, mode, dir_fd=folder)


def remove(path: str, *, is_folder: bool = False) -> None:
    with beside(path) as (folder, name):
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)
