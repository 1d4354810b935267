"""A server that is an HTTP API with an OpenAPI spec. It has no connection to keep: to start is to read."""

import asyncio
import time
from typing import TYPE_CHECKING

from toolsluice.errors import GateError, RegistryError
from toolsluice.gateway.child import Confine
from toolsluice.gateway.environment import expanded
from toolsluice.gateway.log import Log
from toolsluice.gateway.upstream import Upstream
from toolsluice.policy.model import Server
from toolsluice.tools.tool import Tool
from toolsluice.values import Json

if TYPE_CHECKING:
    from toolsluice.openapi.api import Api

_AGAIN = 5.0  # seconds before a spec that did not read is tried again


def upstream_of(server: Server, log: Log, *, quiet: bool = False, confine: Confine | None = None) -> Upstream:
    return (Described if server.openapi else Upstream)(server, log, quiet=quiet, confine=confine)


class Described(Upstream):
    _api: "Api | None" = None
    _reading: asyncio.Task[bool] | None = None

    @property
    def is_running(self) -> bool:
        return self._api is not None

    def start(self, patience: float = 0) -> asyncio.Future[bool]:
        has_failed = self._reading and self._reading.done() and not self._api
        if self._reading is None or (has_failed and time.monotonic() > self.began + _AGAIN):
            self.began, self._reading = time.monotonic(), asyncio.create_task(self._read())
        return asyncio.shield(self._reading)

    def tool(self, name: str) -> Tool:
        """Raises RegistryError for an operation that cannot be used."""
        assert self._api
        if name in self._api.problems:
            raise RegistryError(self._api.problems[name])
        tool = self._api.tools[name]
        return tool.replace(unquote=True) if self.server.unquote else tool

    async def _read(self) -> bool:
        try:
            self._api, self.listing = await asyncio.to_thread(self._imported)
        except GateError as error:
            self._say(f"did not start: {error}")
            return False
        self.has_listed = True
        self.on_change(self, "tools")
        return True

    def _imported(self) -> tuple["Api", list[Json]]:
        from toolsluice.openapi.api import Api, hints
        from toolsluice.openapi.spec import Spec

        server = self.server
        headers = {name: expanded(text) for name, text in server.headers.items()}
        spec, url = Spec(server.openapi or "", server.cwd or "."), expanded(server.url or "")
        api = Api(spec, url, headers, prefix=server.prefix, trust_hints=server.trust_hints, owner=server.name)
        listing: list[Json] = [
            {
                "name": name.removeprefix(server.prefix),
                "annotations": hints(layout.method),
                "request": layout.told(),
            }
            for name, layout in api.layouts.items()
        ]
        for name, problem in api.problems.items():
            if name.startswith(server.prefix) and not {"/", " "} & set(name):
                listing.append({"name": name.removeprefix(server.prefix)})
            else:
                self._say(f"leaves out {problem}")
        return api, listing
