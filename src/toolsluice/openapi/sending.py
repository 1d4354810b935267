"""Sends a request, and says truthfully what came of it.

A ToolError promises that nothing changed. Where that is not certain, a ConnectionError leaves it unknown.
"""

import time
import weakref
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx2

from toolsluice.errors import ToolError
from toolsluice.execution.attempts import LONGEST_WAIT
from toolsluice.openapi.arguments import is_json
from toolsluice.openapi.endpoint import Endpoint
from toolsluice.tools.jsonable import InvalidOutput, to_json
from toolsluice.values import Json, dumps, loads

SAFE = ("GET", "HEAD", "OPTIONS")
MAX_BYTES = 16 * 2**20  # of a response, once it is decompressed
MAX_REDIRECTS = 5
MAX_RESENDS = 2
_CONNECTING = 10.0
_REDIRECTS = (301, 302, 303, 307, 308)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
# A server may close an idle connection just as it is used again, which would leave a mutation unknown.
_POOL = httpx2.Limits(max_connections=256, max_keepalive_connections=20, keepalive_expiry=1)


class Terms(NamedTuple):
    changes: bool  # the gate takes the call for a mutation
    seconds: float
    resends: bool  # after a Retry-After. Otherwise the gate's own retries do


class _Answer(NamedTuple):
    response: httpx2.Response
    body: bytes | None  # None if it is too large


class Sender:
    """It uses a bare transport: a client would share cookies among sessions, and log a key in an address."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def send(self, request: httpx2.Request, terms: Terms) -> Json:
        deadline, resends = time.monotonic() + terms.seconds, MAX_RESENDS * terms.resends
        request.read()  # so that it can be sent again
        while True:
            try:
                return self._value(self._followed(request, terms, deadline), terms)
            except ToolError as error:
                wait, resends = error.after, resends - 1
                if resends < 0 or not 0 < wait <= min(LONGEST_WAIT, deadline - time.monotonic() - 1):
                    raise
            time.sleep(wait)

    @cached_property
    def _transport(self) -> httpx2.HTTPTransport:
        url, proxies = httpx2.URL(self._endpoint.url), getproxies()
        proxy = None if proxy_bypass(url.netloc.decode()) else proxies.get(url.scheme) or proxies.get("all")
        proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        transport = httpx2.HTTPTransport(limits=_POOL, proxy=proxy)
        weakref.finalize(self, transport.close)
        return transport

    def _followed(self, request: httpx2.Request, terms: Terms, deadline: float) -> _Answer:
        for _ in range(MAX_REDIRECTS + 1):
            answer = self._exchange(request, terms, deadline)
            status, location = answer.response.status_code, answer.response.headers.get("location")
            # Only 307 and 308 say that a request was not acted on.
            if status not in _REDIRECTS or not location or not (status > 303 or request.method in SAFE):
                return answer
            here = request.url
            try:
                there = here.join(location)
            except httpx2.InvalidURL:
                there = httpx2.URL()
            if (there.scheme, there.netloc) != (here.scheme, here.netloc):
                where = self._endpoint.scrubbed(f"{there.scheme}://{there.netloc.decode()}")[:300]
                words = f"HTTP {status}: it redirects to another host, {where}, which is never followed."
                raise ToolError(words) if status > 303 else _doubt(words, terms, retry=False)
            if status <= 303 and terms.changes:  # a GET that counts as a mutation may have done its work
                return self._after_acting(_sent_to(request, there), terms, deadline)
            request = _sent_to(request, there)
        raise ToolError(f"It redirects more than {MAX_REDIRECTS} times.")

    def _after_acting(self, request: httpx2.Request, terms: Terms, deadline: float) -> _Answer:
        try:
            answer = self._followed(request, terms._replace(changes=False), deadline)
        except ToolError as error:
            raise ConnectionError(f"After a redirect: {error}") from None
        if not answer.response.is_success:
            raise ConnectionError(f"After a redirect: HTTP {answer.response.status_code}.")
        return answer

    def _exchange(self, request: httpx2.Request, terms: Terms, deadline: float) -> _Answer:
        left = deadline - time.monotonic()
        if left <= 0:
            raise ToolError("No time was left to send the request.", retry=True)
        opening = min(_CONNECTING, left / 2)  # so that a host that is away is known to have got nothing
        request.extensions["timeout"] = httpx2.Timeout(left + 1, connect=opening, pool=opening).as_dict()
        response = None
        try:
            with closing(self._transport.handle_request(request)) as response:
                response.request = request
                return _Answer(response, _body(response, deadline))
        except _NEVER_SENT as error:
            raise ToolError(f"The API was not reached: {self._words(error)}", retry=True) from None
        except httpx2.HTTPError as error:
            if response is not None and response.is_client_error:
                return _Answer(response, b"")
            raise _doubt(f"The API gave no whole answer: {self._words(error)}", terms) from None

    def _value(self, answer: _Answer, terms: Terms) -> Json:
        response, body = answer
        status = response.status_code
        value = self._read(response, body or b"")
        location = self._endpoint.scrubbed(response.headers.get("location", ""))
        if response.is_success or status in (303, 304):
            if body is None and not terms.changes:
                raise ToolError(f"The response is larger than {MAX_BYTES // 2**20} MiB. Ask for less.")
            if body is None:
                return f"[HTTP {status}. The response is over {MAX_BYTES // 2**20} MiB, and is not shown.]"
            if body and status != 303:
                return value
            return {"status": status, "location": location} if location else {"status": status}
        wait = _retry_after(response) if status in (403, 408, 413, 429, 503) else 0
        words = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip() + "."
        words += f" Wait {wait:.0f} s before trying again." if wait >= 1 else ""
        words += f" {value if isinstance(value, str) else dumps(value)}" if body else ""
        if response.is_client_error:
            raise ToolError(words, retry=bool(wait) or status in (408, 425, 429), after=wait)
        raise _doubt(words, terms, retry=response.is_server_error and status != 501, after=wait)

    def _read(self, response: httpx2.Response, body: bytes) -> Json:
        media = response.headers.get("content-type", "").partition(";")[0].strip()
        try:
            text = body.decode(response.charset_encoding or "utf-8").removeprefix("\ufeff")
        except (LookupError, ValueError):
            text = body.decode(errors="replace") if media.startswith("text/") or is_json(media) else "\0"
        if "\0" in text:
            return self._endpoint.scrubbed(
                f"[{len(body)} bytes of {media[:100] or 'data'}, which are not text]"
            )
        if is_json(media):
            with suppress(ValueError, ArithmeticError, RecursionError, InvalidOutput):  # then it is text
                value = to_json(loads(text))
                text = dumps(value)  # one spelling, however the server escaped it
                clean = self._endpoint.scrubbed(text)
                return value if clean == text else loads(clean)
        return self._endpoint.scrubbed(text)

    def _words(self, error: Exception) -> str:
        return self._endpoint.scrubbed(str(error) or type(error).__name__)


def _doubt(words: str, terms: Terms, *, retry: bool = True, after: float = 0) -> Exception:
    return ConnectionError(words) if terms.changes else ToolError(words, retry=retry, after=after)


def _sent_to(request: httpx2.Request, url: httpx2.URL) -> httpx2.Request:
    return httpx2.Request(request.method, url, headers=request.headers, content=request.content)


def _body(response: httpx2.Response, deadline: float) -> bytes | None:
    body = bytearray()
    for chunk in response.iter_bytes():  # httpx2 decompresses a megabyte at a time
        body += chunk
        if len(body) > MAX_BYTES:
            return None
        if time.monotonic() > deadline + 1:
            raise httpx2.ReadTimeout("it is too slow")
    return bytes(body)


def _retry_after(response: httpx2.Response) -> float:
    """In seconds, or 0 if it does not say."""
    text = response.headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        wait = int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
        return max(0.01, float(wait))
    return 0
