"""WebFetch. It resolves a name once, judges the addresses, and connects to one of those very addresses."""

import http.client
import socket
import ssl
import time
from contextlib import closing
from ipaddress import ip_address
from urllib.parse import quote, urljoin, urlsplit

from toolsluice.builtin.declaring import builtin
from toolsluice.call import Call
from toolsluice.effects.effect import Effect
from toolsluice.effects.urls import url_effects
from toolsluice.errors import ToolError
from toolsluice.policy.decide import decide
from toolsluice.policy.decision import Level
from toolsluice.sandbox.reach import restrictions
from toolsluice.tools.injected import Injected

MOST_REDIRECTS = 10
MOST_BYTES = 5 * 2**20
SECONDS = 30.0
_KEPT = "%/:=&?~+!$,;'@()*[]"


@builtin("WebFetch", "network")
def fetch(url: str, gate_call: Injected[Call], prompt: str | None = None) -> str:
    """Fetch a web page or another text, with a GET request.

    Args:
        url: It starts with https:// or http://.
        prompt: What you want from the page. It is recorded, and the whole text comes back.
    """
    deadline = time.monotonic() + SECONDS
    for hop in range(MOST_REDIRECTS + 1):
        host = _host(url)
        if hop:
            _require_redirect(gate_call, url, host)
        try:
            with closing(_connect(gate_call, url, host, deadline)) as connection:
                parts = urlsplit(url)
                target = quote(parts.path or "/", _KEPT) + (parts.query and "?" + quote(parts.query, _KEPT))
                connection.request("GET", target, headers={"Host": host.target, "User-Agent": "toolsluice"})
                with connection.getresponse() as response:
                    if not (300 <= response.status < 400 and (location := response.getheader("Location"))):
                        return _text(response, deadline)
                url = urljoin(url, location)
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise ToolError(f"{host.target} could not be fetched: {error}.") from None
    raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times.")


def addresses(name: str, port: int) -> list[str]:
    return list(dict.fromkeys(str(x[4][0]) for x in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)))


def _host(url: str) -> Effect:
    effects = url_effects(url)
    if len(effects) != 1 or effects[0].kind != "host" or not effects[0].allowable:
        raise ToolError(f"{url[:200]} is not a plain HTTP or HTTPS address.")
    if "@" in urlsplit(url).netloc:
        raise ToolError("An address with a user name or password in it is not fetched.")
    return effects[0]


def _require_redirect(call: Call, url: str, host: Effect) -> None:
    """It is followed if the policy allows it, or asks nothing that was not answered for this call."""
    decision = decide(call.standing, {**call.arguments, "url": url}, (host,))
    answered = call.decision.findings if call.decision else ()
    if decision.decision == "deny":
        raise ToolError(f"The page redirects to {host.target}, which the policy denies.")
    for finding in decision.findings:
        is_answered = finding in answered or (finding.level is Level.SOFT_ASK and host in call.effects)
        if finding.level is not Level.ALLOW and not is_answered:
            raise ToolError(f"The page redirects to {url[:2000]}, which needs approval. Fetch that to ask.")


def _require_address(call: Call, host: Effect, scheme: str, address: str) -> None:
    reached = _host(f"{scheme}://{f'[{address}]' if ':' in address else address}:{host.port}")
    if reached.target == host.target:
        return
    # A private name, such as localhost, has been judged as private. That never covers a cloud's metadata.
    expected = host.guarded and not ip_address(address.partition("%")[0]).is_link_local
    for finding in restrictions(call, reached):
        # A rule on every host is about the name, which it has already judged.
        rule = finding.rule
        if (
            (rule.patterns and rule.patterns.names(reached) and not rule.matches(host))
            if rule
            else not expected
        ):
            raise ToolError(f"{host.target} leads to {address}, and {finding.reason}. It was not fetched.")


def _connect(call: Call, url: str, host: Effect, deadline: float) -> http.client.HTTPConnection:
    scheme, port = urlsplit(url).scheme, host.port or 0
    name = host.target.removesuffix(f":{port}").strip("[]")
    found = addresses(name, port)
    for address in found:
        _require_address(call, host, scheme, address)
    failure = OSError("its name has no address")
    for address in found:
        try:
            link = socket.create_connection(
                (address, port), max(0.1, deadline - time.monotonic()) / len(found)
            )
        except OSError as error:
            failure = error
            continue
        link.settimeout(max(0.1, deadline - time.monotonic()))
        connection = http.client.HTTPConnection(name, port)
        is_secure = scheme == "https"
        connection.sock = (
            ssl.create_default_context().wrap_socket(link, server_hostname=name) if is_secure else link
        )
        return connection
    raise failure


def _text(response: http.client.HTTPResponse, deadline: float) -> str:
    if response.status >= 400:
        raise ToolError(f"The server answered {response.status} {response.reason[:200]}.")
    body = bytearray()
    while chunk := response.read1(1 << 16):
        body += chunk
        if len(body) > MOST_BYTES or time.monotonic() > deadline:
            raise ToolError(
                f"The page is larger than {MOST_BYTES // 2**20} MiB, or takes over {SECONDS:g} s."
            )
    if response.length:
        raise ToolError("The server broke off in the middle of the page.", retry=True)
    try:
        text = body.decode(response.headers.get_content_charset() or "utf-8-sig", "replace")
    except LookupError as error:
        raise ToolError(f"The page cannot be read: {error}.") from None
    if "\0" in text:
        raise ToolError(f"The page is not text, but {response.headers.get_content_type()}.")
    return text
