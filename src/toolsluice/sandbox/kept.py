"""The old and new content of a run's files. Any of it may hold a credential, so all of it is encrypted."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from toolsluice.errors import StoreError
from toolsluice.store.keys import SEAL_BYTES, Key

_CHUNK = 2**20


class Kept(NamedTuple):
    folder: str
    key: Key

    def path(self, digest: str) -> str:
        """Not named by the plain digest, against which guesses at a short file could be tested."""
        return f"{self.folder}/{self.key.digest('kept', digest)}"

    def put(self, source: BinaryIO, digest: str) -> None:
        if not os.path.exists(path := self.path(digest)):
            with open(path, "wb") as file:
                while chunk := source.read(_CHUNK):
                    file.write(self.key.seal_bytes(chunk, "kept"))

    def size(self, digest: str) -> int:
        sealed = os.path.getsize(self.path(digest))
        return sealed - SEAL_BYTES * len(range(0, sealed, _CHUNK + SEAL_BYTES))

    def chunks(self, digest: str) -> Iterator[bytes]:
        """Raises OSError, after the last one at the latest, unless they are what was recorded."""
        found = hashlib.sha256()
        with open(self.path(digest), "rb") as file, suppress(StoreError):
            while sealed := file.read(_CHUNK + SEAL_BYTES):
                found.update(chunk := self.key.open_bytes(sealed, "kept"))
                yield chunk
        if found.hexdigest() != digest:
            raise OSError("a file's kept content is not what was recorded")
