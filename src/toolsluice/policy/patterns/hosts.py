"""The patterns of `host` rules."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from toolsluice.effects.effect import Effect
from toolsluice.effects.hosts import ascii_name, parse_host

_WITH_PORT = re.compile(r"(\[[^\]]*\]|[^:]*):(\*|[0-9]{1,5})")
_EVERY_PORT = -1


class _Pattern(NamedTuple):
    name: str  # a host, `.example.org` for its subdomains, a network such as `10.0.0.0/8`, or `*`
    port: int | None

    @property
    def is_broad(self) -> bool:
        return self.name == "*" or self.name.endswith("/0")


class HostPatterns:
    def __init__(self, patterns: Sequence[str], *, generous: bool) -> None:
        self._generous = generous
        self._patterns = tuple(_parse(pattern) for pattern in patterns)

    def matches(self, effect: Effect) -> bool:
        return any(self._fits(pattern, effect) for pattern in self._patterns)

    def names(self, effect: Effect) -> bool:
        return any(self._fits(pattern, effect) for pattern in self._patterns if not pattern.is_broad)

    def _fits(self, pattern: _Pattern, effect: Effect) -> bool:
        host = effect.target.removesuffix(f":{effect.port}")
        if self._generous:
            return (pattern.port in (None, _EVERY_PORT, effect.port) or effect.port is None) and any(
                _covers(pattern.name, name) or name.endswith(f".{pattern.name}")
                for name in (host, *effect.spellings)
            )
        on_its_port = (
            host == effect.target if pattern.port is None else pattern.port in (_EVERY_PORT, effect.port)
        )
        return effect.allowable and on_its_port and _covers(pattern.name, host)


def _covers(pattern: str, host: str) -> bool:
    if "/" not in pattern:
        return pattern in ("*", host) or (pattern.startswith(".") and host.endswith(pattern))
    from ipaddress import ip_address, ip_network

    try:
        return ip_address(host.strip("[]")) in ip_network(pattern)
    except ValueError:  # a name, which is in no network until it is resolved
        return False


def _parse(pattern: str) -> _Pattern:
    text, port = pattern.strip(), None
    if found := _WITH_PORT.fullmatch(text):
        text, port = found[1], _EVERY_PORT if found[2] == "*" else int(found[2])
    try:
        if port is not None and port > 65535:
            raise ValueError("the port is over 65535")
        return _Pattern(_name(text), port)
    except ValueError as error:
        forms = "example.org, *.example.org, localhost:8000 or 10.0.0.0/8, with no scheme or path"
        raise ValueError(f'the host pattern "{pattern}" cannot be used: {error}. Write {forms}') from None


def _name(text: str) -> str:
    if text == "*":
        return text
    if text.startswith("*."):
        name = ascii_name(text[2:])
        if name.rpartition(".")[2].isdigit():
            raise ValueError("an address has no subdomains")
        return f".{name}"
    if "/" in text:
        from ipaddress import ip_network

        return str(ip_network(text.strip("[]")))
    return parse_host(text).name
