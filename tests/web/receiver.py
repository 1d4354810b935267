"""A loopback server that keeps what it is sent."""

import json

import anyio
from standardwebhooks import Webhook
from starlette.requests import Request
from starlette.responses import Response

SECRET = "whsec_" + "c2lnbmluZyBzZWNyZXQgZm9yIHRlc3Rz" * 2


class Receiver:
    """`answer` takes a body and gives a response or a status, or None to hang."""

    def __init__(self):
        self.received = []
        self.answer = lambda body: 204

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        body = await request.body()
        self.received.append((dict(request.headers), body))
        while (answer := self.answer(json.loads(body or "null"))) is None:
            await anyio.sleep(0.02)
        await (Response(status_code=answer) if isinstance(answer, int) else answer)(scope, receive, send)

    def messages(self, secret=SECRET):
        return [Webhook(secret).verify(body, headers) for headers, body in list(self.received)]

    def events(self):
        return [
            (message["type"].removeprefix("approval."), message["data"]["id"]) for message in self.messages()
        ]


def webhook(url, more=""):
    return f'[[webhooks]]\nurl = "{url}"\nsecret_env = "HOOK_SECRET"\n{more}\n'
