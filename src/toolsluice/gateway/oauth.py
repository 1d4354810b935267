"""The gateway's own login at a server: OAuth's client credentials grant."""

import asyncio
import json
import math
import time
from collections.abc import AsyncGenerator
from urllib.parse import quote

import httpx2

from toolsluice.gateway.environment import expanded
from toolsluice.policy.model import OAuth
from toolsluice.values import Json

RENEWS = "toolsluice.renews"  # marks a request whose 401 is dealt with here
_MASK = "[masked credential]"


class NoToken(httpx2.ConnectError):
    """The request was not sent, or the server refused it unread."""


class Login(httpx2.Auth):
    """The secret goes to the `token_url` of the policy, never to one that the server names."""

    def __init__(self, settings: OAuth, url: str) -> None:
        self._settings, self._url = settings, url
        self._tokens = [""]  # the latest few, newest last
        self._until = 0.0
        self._renewing = asyncio.Lock()

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        refused, request.extensions[RENEWS] = None, True
        for _ in range(2):
            async with self._renewing:
                if self._tokens[-1] == refused or time.monotonic() >= self._until:
                    await self._renew()
            refused = self._tokens[-1]
            request.headers["authorization"] = f"Bearer {refused}"
            if (yield request).status_code != 401:
                return
        raise NoToken("HTTP 401, even with a new token. Check its `oauth`")

    def scrubbed(self, value: Json) -> Json:
        """A token comes after the gate's masker was made, so its echoes are masked here."""
        text = json.dumps(value)
        for token in filter(None, self._tokens):
            text = text.replace(json.dumps(token)[1:-1], _MASK)
        return json.loads(text)

    async def _renew(self) -> None:
        settings = self._settings
        form = {"grant_type": "client_credentials", "resource": expanded(self._url)}
        form |= {"scope": settings.scope} if settings.scope else {}
        id, secret = (quote(expanded(text), safe="") for text in (settings.client_id, settings.client_secret))
        try:
            async with httpx2.AsyncClient(timeout=15) as client:
                response = await client.post(expanded(settings.token_url), data=form, auth=(id, secret))
            if not response.is_success:
                raise NoToken(f"HTTP {response.status_code}. Check its `oauth`")
            granted = response.json()
            token, lasts = granted["access_token"].strip(), float(granted.get("expires_in") or math.inf)
        except httpx2.HTTPError as error:
            raise NoToken(f"no token from its token_url: {error or type(error).__name__}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise NoToken("its token_url answered with no access_token") from None
        self._tokens = [*self._tokens[-3:], token]
        self._until = time.monotonic() + 0.9 * lasts
