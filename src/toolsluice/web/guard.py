"""Keeps other sites out of the inbox, and what the inbox shows from ever running."""

from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolsluice.errors import GateError
from toolsluice.web.bodies import json_response

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Iterable[str]) -> None:
        self._app = app
        self._hosts = {_name(host) for host in ([hosts] if isinstance(hosts, str) else hosts)}
        for host in self._hosts:
            if not host or not host.isascii() or set(host) & set("/*, "):
                raise GateError(f'"{host}" is not a host name. Write each one whole, like inbox.example.org.')

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        objection = scope["type"] == "http" and self._objection(scope["method"], Headers(scope=scope))
        app = json_response({"error": objection}, 403) if objection else self._app
        await app(scope, receive, send_guarded)

    def _objection(self, method: str, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if _name(host) not in self._hosts:  # another site's name may have been pointed at this address
            return "The inbox is not served under this host name. Add it with --allow-host, or hosts=[...]."
        # The scheme is not compared: behind a proxy that ends TLS, the app does not know it.
        foreign = headers.get("origin", "").lower() not in ("", f"http://{host}", f"https://{host}")
        if foreign or (method == "POST" and headers.get("sec-fetch-site", "same-origin") != "same-origin"):
            return "The request comes from another site. If a proxy is in front, have it pass Host unchanged."
        return None


def _name(host: str) -> str:
    name, colon, port = host.strip().lower().rpartition(":")
    return name if colon and port.isdigit() else name + colon + port
