"""What a server gets from the gateway's environment, and which of those values are credentials."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from mcp.client.stdio import get_default_environment

from toolsluice.errors import GateError
from toolsluice.output.cues import CREDENTIAL
from toolsluice.output.masking import spellings
from toolsluice.output.names import names_credential
from toolsluice.policy.model import Policy, Server
from toolsluice.values import Json

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}|\$(\$)(?=\{)")
_THE_GATES_OWN = "TOOLSLUICE_"
_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")
_SWITCHES = frozenset({"true", "false", "none", "null"})
_SHORTEST_SECRET = 4
# STRIPE_KEY holds a credential and SORT_KEY does not. Only the value's length tells them apart.
_MAYBE_KEY = re.compile(r"(?i)(?:^|[_-])(?:key|pat|auth)$")
_SHORTEST_KEY = 12


def expanded(text: str) -> str:
    """`text` with `${NAME}` and `${NAME:-default}` filled in. `$${` is a plain `${`. Raises GateError."""

    def value(match: re.Match[str]) -> str:
        name, default, escaped = match.groups()
        if escaped:
            return escaped
        if name.startswith(_THE_GATES_OWN):
            raise GateError(f"{name} is the gate's own, and no server gets it")
        if default is None and name not in os.environ:
            raise GateError(f"the variable {name} is not set. Set it where the MCP client starts the gateway")
        return os.environ.get(name) or default or ""

    return _REFERENCE.sub(value, text)


def child_environment(server: Server) -> dict[str, str]:
    if own := [name for name in server.env if name.startswith(_THE_GATES_OWN)]:
        raise GateError(f"{own[0]} is the gate's own, and no server gets it")
    locale = {name: os.environ[name] for name in _LOCALE if name in os.environ}
    return get_default_environment() | locale | {name: expanded(text) for name, text in server.env.items()}


def wrapped(command: tuple[str, ...], policy: Policy) -> Server:
    """The server of `-- COMMAND`. It gets the variables and the folder that the client set for it."""
    withheld = {webhook.secret_env for webhook in policy.webhooks}
    env = {
        name: value.replace("${", "$${")
        for name, value in os.environ.items()
        if not name.startswith(_THE_GATES_OWN) and name not in withheld
    }
    return Server(os.path.basename(command[0]), command, env=env, cwd=os.getcwd())


def credentials(servers: Iterable[Server]) -> list[str]:
    return [value for server in servers for name, value in _named(server) if _is_credential(name, value)]


def without_credentials(listed: Json, server: Server) -> Json:
    """A server's own credential may be in a definition, as a default, and so reach the model and the lock.

    A short one stays: a password such as "postgres" is also a word that definitions need.
    """
    secrets = spellings(secret for secret in credentials([server]) if len(secret) >= _SHORTEST_KEY)
    longest_first = sorted(secrets, key=len, reverse=True)

    def cleaned(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: cleaned(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        for secret in longest_first if isinstance(value, str) else ():
            value = value.replace(secret, CREDENTIAL)
        return value

    return cleaned(listed) if secrets else listed


def _named(server: Server) -> Iterator[tuple[str, str]]:
    """Each value that a server gets, under each name that it has on the way."""
    login = [("client_secret", server.oauth.client_secret)] if server.oauth else []
    for name, text in (*server.env.items(), *server.headers.items(), *login, ("url", server.url or "")):
        for variable, _, _ in _REFERENCE.findall(text):
            yield from ((label, os.environ.get(variable, "")) for label in (name, variable))
        with suppress(GateError):  # reported when the server starts
            yield name, re.sub(r"(?i)^(?:bearer|basic|token) +", "", expanded(text))


def _is_credential(name: str, value: str) -> bool:
    if names_credential(name):
        return len(value) >= _SHORTEST_SECRET and value.lower() not in _SWITCHES
    return len(value) >= _SHORTEST_KEY and _MAYBE_KEY.search(name) is not None
