"""What a server listed when it last ran, so that it need not start until one of its tools is called."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from toolsluice.errors import GateError
from toolsluice.gateway.environment import expanded
from toolsluice.policy.model import Server
from toolsluice.store.keys import Key, state_folder
from toolsluice.values import Json, dumps

LASTS = 24 * 3600.0


class Remembered:
    """Sealed, in the state folder, which no call may write."""

    def __init__(self, key: Key) -> None:
        self._key = key

    def recall(self, server: Server) -> Json:
        with suppress(OSError, GateError):
            file = self._file(server)
            if 0 <= time.time() - file.stat().st_mtime < LASTS:
                return self._key.open(file.read_bytes(), file.name)
        return None

    def keep(self, server: Server, listed: Json) -> None:
        with suppress(OSError, GateError, ValueError, RecursionError):  # then it starts with the gateway
            file = self._file(server)
            sealed = self._key.seal(listed, file.name)
            os.makedirs(state_folder(), mode=0o700, exist_ok=True)
            file.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                draft.write(sealed)
            os.replace(draft.name, file)

    def _file(self, server: Server) -> Path:
        """Another token may see other tools."""
        values = [
            expanded(text) for text in (*server.env.values(), *server.headers.values(), server.url or "")
        ]
        return Path(state_folder(), "listings", self._key.digest("listing", dumps([server, values])))
