"""The host that a URL reaches. Nothing here resolves a name or opens a connection."""

import re

from toolsluice.effects.effect import Effect, opaque
from toolsluice.effects.hosts import parse_host

DEFAULT_PORTS = {"http": 80, "https": 443}

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*+)://([^/?#]*+)([^\x00-\x1f\x7f]*+)")
_USERINFO = re.compile(r"[A-Za-z0-9._~%!$&'()*+,;=:-]*+")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*+\]|[^:\[\]]++)(?::([0-9]{0,5}))?")
_SCHEME = re.compile(r"\A(?:[a-z][a-z0-9+.-]*+:(?=[/\\])|https?:)", re.IGNORECASE)
_MAX_READINGS = 8


def url_effects(url: str) -> tuple[Effect, ...]:
    """A URL that clients might read differently is opaque, and deny rules see each host it might mean."""
    try:
        return _strict(url)
    except ValueError as error:
        return (*_readings(url), opaque(f"the URL {url[:200]!r} is unclear: {error}", "host", "read"))


def host_effects(host: str, port: int | None = None) -> tuple[Effect, ...]:
    """A connection by another protocol than HTTP, which rules can deny but not allow."""
    try:
        return (_effect(host, port, scheme=""),)
    except ValueError as error:
        return (opaque(f"the host {host[:200]!r} is unclear: {error}", "host"),)


def _strict(url: str) -> tuple[Effect, ...]:
    parts = _URL.fullmatch(url)
    if not parts:
        raise ValueError("it must start with a scheme such as https:// and hold no control character")
    scheme = parts[1].lower()
    if scheme == "file":
        raise ValueError("it names a file")
    userinfo, _, place = parts[2].rpartition("@")
    found = _HOST_AND_PORT.fullmatch(place)
    if not found or not _USERINFO.fullmatch(userinfo):
        raise ValueError("clients differ on where its host starts and ends")
    port = int(found[2]) if found[2] else DEFAULT_PORTS.get(scheme)
    if port is not None and port > 65535:
        raise ValueError("its port is over 65535")
    return (_effect(found[1], port, scheme),)


def _effect(text: str, port: int | None, scheme: str) -> Effect:
    host = parse_host(text)
    return Effect(
        "host",
        host.name if port == DEFAULT_PORTS.get(scheme) or port is None else f"{host.name}:{port}",
        spellings=host.aliases,
        allowable=scheme in DEFAULT_PORTS and not host.disputed,
        guarded="a private address" if host.private else None,
        port=port,
    )


def _readings(url: str) -> list[Effect]:
    """The hosts that a forgiving client might find in it."""
    from urllib.parse import unquote

    rest = _SCHEME.sub("", re.sub(r"[\t\r\n]", "", url).strip("".join(map(chr, range(33))))).lstrip("/\\")
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    pieces = [piece for piece in re.split(r"[\\@\s\x00;]", unquote(authority)) if piece]
    effects: list[Effect] = []
    for piece in dict.fromkeys(pieces[:_MAX_READINGS] + pieces[-1:]):
        if found := _HOST_AND_PORT.match(piece):
            effects += host_effects(found[1], int(found[2]) if found[2] else None)
    # A piece with no dot is more likely a user's name than a machine's.
    return [
        effect for effect in effects if effect.kind == "host" and ("." in effect.target or effect.spellings)
    ]
