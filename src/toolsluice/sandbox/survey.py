"""Finds the files under a folder that may have to be hidden, and later looks again only where it changed."""

import ctypes
import os
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

# inotify(7): attributes, moves, creation and deletion; of folders only, and never through a link.
_EVENTS = 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800 | 0x1000000 | 0x2000000
_OVERFLOW, _WATCH_GONE = 0x4000, 0x8000
_EVENT = struct.Struct("iIII")
_COARSE_CLOCKS = 2 * 10**9  # a folder changed this recently could change again and keep its time

Notable = Callable[[os.DirEntry[str]], bool]


class _Folder(NamedTuple):
    stamp: tuple[int, int] | None
    inner: dict[str, int]  # its folders, with their inodes


class Survey:
    def __init__(self, root: str, notable: Notable) -> None:
        self._root, self._notable = root, notable
        self._lock = threading.Lock()
        self._libc = ctypes.CDLL(None)
        self._events: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._events >= 0:
            weakref.finalize(self, os.close, self._events)
        self._folders: dict[str, _Folder] = {}
        self._watches: dict[int, str] = {}
        self._polled: set[str] = set()  # those of which the kernel would not tell
        self._found: dict[str, dict[str, bool]] = {}

    def found(self) -> dict[str, bool]:
        """The notable paths as of now. True marks a folder that cannot be listed."""
        with self._lock:
            changed = {path for path in self._polled if _stamp(path) != (self._folders[path].stamp or ())}
            waiting = (
                sorted(changed | self._folders.keys() & set(self._reported()))
                if self._folders
                else [self._root]
            )
            try:
                for folder in waiting:
                    if folder == self._root or folder in self._folders:
                        waiting += self._scan(folder)
            except BaseException:  # the events are spent, so nothing that is known can be trusted
                self._forget(self._root)
                raise
            return {path: closed for paths in self._found.values() for path, closed in paths.items()}

    def _reported(self) -> Iterator[str]:
        with suppress(BlockingIOError):
            while self._events >= 0:
                data, at = os.read(self._events, 1 << 16), 0
                while at < len(data):
                    watch, kind, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    yield from list(self._folders) if kind & _OVERFLOW else [self._watches.get(watch, "")]
                    if kind & _WATCH_GONE:
                        self._watches.pop(watch, None)

    def _scan(self, folder: str) -> list[str]:
        """Gives the folders in it that are new."""
        earlier = self._folders.get(folder, _Folder(None, {})).inner
        stamp, inner, found = _stamp(folder), dict[str, int](), dict[str, bool]()
        # The root is always polled, since a folder above it can be moved.
        is_watched = self._watch(folder) and folder != self._root
        (self._polled.discard if is_watched else self._polled.add)(folder)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if self._notable(entry):
                        found[entry.path] = False
                    if entry.is_dir(follow_symlinks=False) and not entry.path.endswith("/.git/objects"):
                        inner[entry.path] = entry.inode()
        except (FileNotFoundError, NotADirectoryError):
            inner, found = {}, {}
        except OSError:
            inner, found = {}, {folder: True}
        for path, _ in earlier.items() - inner.items():
            self._forget(path)
        is_settled = stamp and time.time_ns() - stamp[1] > _COARSE_CLOCKS
        self._folders[folder] = _Folder(stamp if is_settled else None, inner)
        self._found.pop(folder, None)
        if found:
            self._found[folder] = found
        new = [path for path in inner if path not in self._folders]
        self._folders.update(dict.fromkeys(new, _Folder(None, {})))
        return new

    def _watch(self, folder: str) -> bool:
        """Only on a disk of this machine: inotify misses what others do to a shared file system."""
        with suppress(OSError):
            if self._events >= 0 and os.major(os.lstat(folder).st_dev):
                watch = self._libc.inotify_add_watch(self._events, os.fsencode(folder), _EVENTS)
                self._watches[watch] = folder
                return bool(watch >= 0)
        return False

    def _forget(self, folder: str) -> None:
        waiting = [folder]
        for path in waiting:
            waiting += self._folders.pop(path, _Folder(None, {})).inner
            self._found.pop(path, None)
            self._polled.discard(path)


def _stamp(folder: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(folder)
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns
