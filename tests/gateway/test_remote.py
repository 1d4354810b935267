"""Servers reached over HTTP: the SDK's own, on a loopback port, behind a door that can fail."""

import asyncio
import base64
import threading
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from mcp.server import MCPServer
from starlette.responses import JSONResponse, PlainTextResponse

from tests.gateway.place import ALLOW_ALL, eventually, text
from tests.services import free_port

pytestmark = pytest.mark.anyio

TOKEN = "plum-pudding"


class Shop:
    def __init__(self, generation):
        self.port, self.legacy = free_port(), generation == "legacy"
        self.paid, self.bodies, self.fault = [], [], None
        self.token, self.logins, self.about = TOKEN, [], "Pay."

    @contextmanager
    def running(self):
        tools = MCPServer("shop", log_level="CRITICAL")

        @tools.tool(description=self.about)
        def pay(amount: float) -> str:
            self.paid.append(amount)
            return f"paid with {self.token}"

        self._app = tools.streamable_http_app()
        settings = {"log_level": "critical", "interface": "asgi3", "timeout_graceful_shutdown": 1}
        server = uvicorn.Server(uvicorn.Config(self._door, "127.0.0.1", self.port, **settings))
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            eventually(lambda: server.started)
            yield
        finally:
            server.should_exit = True
            thread.join()

    async def _door(self, scope, receive, send):
        async def noting():
            message = await receive()
            self.bodies.append(message.get("body", b""))
            return message

        headers, answer = dict(scope.get("headers", ())), self._app
        if scope["type"] == "http":
            if scope["path"] == "/token":
                self.logins.append((headers[b"authorization"], (await receive())["body"]))
                answer = JSONResponse({"access_token": self.token, "token_type": "Bearer", "expires_in": 600})
            elif headers.get(b"authorization") != f"Bearer {self.token}".encode():
                answer = PlainTextResponse("Who?", 401)
            elif self.legacy and headers.get(b"mcp-method") == b"server/discover":
                answer = PlainTextResponse("What?", 400)
            elif self.fault:
                answer = self.fault
        await answer(scope, noting, send)


@pytest.fixture
def shop(place, mode, monkeypatch):
    shop = Shop(mode)
    monkeypatch.setenv("SHOP_LOGIN", TOKEN)
    monkeypatch.setattr("sse_starlette.sse.AppStatus.enable_automatic_graceful_drain", False)
    headers = 'headers = { Authorization = "Bearer ${SHOP_LOGIN}" }'
    place.write(f'[servers.shop]\nurl = "http://127.0.0.1:{shop.port}/mcp"', headers, ALLOW_ALL)
    return shop


def test_headers_and_exact_decimals_arrive_and_the_token_stays_hidden(place, shop):
    with shop.running(), place.raw() as gateway:
        result = gateway.ask(gateway.call("pay", '{"amount": 0.10000000000000000001}'))["result"]
    assert result["structuredContent"] == {"result": "paid with [masked credential]"}
    assert b'{"amount":0.10000000000000000001}' in b"".join(shop.bodies)


def test_the_gateway_logs_in_with_oauth_and_again_when_its_token_is_refused(place, shop):
    url = f"http://127.0.0.1:{shop.port}"
    login = f'token_url = "{url}/token", client_id = "gate", client_secret = "${{SHOP_LOGIN}}", scope = "pay"'
    place.write(f'[servers.shop]\nurl = "{url}/mcp"\noauth = {{ {login} }}', ALLOW_ALL)
    shop.token = "first-loaf"
    with shop.running(), place.raw() as gateway:
        for amount, shop.token in enumerate(("first-loaf", "first-loaf", "second-loaf")):
            result = gateway.ask(gateway.call("pay", f'{{"amount": {amount}}}'))["result"]
            assert result["structuredContent"] == {"result": "paid with [masked credential]"}
    assert shop.paid == [0, 1, 2]
    [(secret, form), _] = shop.logins
    assert secret == b"Basic " + base64.b64encode(f"gate:{TOKEN}".encode())
    assert all(part in form for part in (b"grant_type=client_credentials", b"scope=pay", b"resource=http"))


def test_a_wrong_token_is_named_as_the_cause(place, shop, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "stale-bread")
    with shop.running():
        assert "did not start: HTTP 401. Check its `headers`" in place.run("serve").stderr


async def test_only_a_refusal_says_that_nothing_changed(place, shop):
    faults = [
        (PlainTextResponse("Bad Gateway", 502), "outcome is unknown"),
        (PlainTextResponse("<html>"), "outcome is unknown"),
        (PlainTextResponse("", 303, {"location": "/receipt"}), "outcome is unknown"),
        (PlainTextResponse("{", media_type="application/json"), "outcome is unknown"),
        (PlainTextResponse("", media_type="text/event-stream"), "outcome is unknown"),
        (PlainTextResponse("Slow down", 429), "changed nothing"),
    ]
    with shop.running():
        async with place.client() as client:
            for amount, (fault, words) in enumerate(faults):
                shop.fault = fault
                assert words in text(await client.call_tool("pay", {"amount": amount}))
                shop.fault = None
                assert not (await client.call_tool("pay", {"amount": 100})).is_error
    assert shop.paid == [100] * len(faults)


def test_a_server_that_was_away_or_forgot_the_session_is_joined_again(place, shop):
    with ExitStack() as stack:
        with shop.running():
            gateway = stack.enter_context(place.raw())
        with shop.running():
            assert not gateway.ask(gateway.call("pay", '{"amount": 1}'))["result"]["isError"]
        assert (
            "changed nothing"
            in gateway.ask(gateway.call("pay", '{"amount": 2}'))["result"]["content"][0]["text"]
        )
        with shop.running():
            assert not gateway.ask(gateway.call("pay", '{"amount": 2}'))["result"]["isError"]
    assert shop.paid == [1, 2]


async def test_a_server_that_is_lost_after_it_took_a_call_never_counts_as_not_reached(place, shop):
    """The SDK tries to resume a stream whose events have ids, and reports that this did not connect."""
    stream = PlainTextResponse("id: 1\nretry: 2000\ndata:\n\n", media_type="text/event-stream")
    with ExitStack() as serving:
        serving.enter_context(shop.running())
        async with place.client() as client:

            async def taken(scope, receive, send):
                await stream(scope, receive, send)
                has_taken.set()

            has_taken, shop.fault = threading.Event(), taken
            call = asyncio.create_task(client.call_tool("pay", {"amount": 1}))
            await asyncio.to_thread(eventually, has_taken.is_set)
            await asyncio.to_thread(serving.close)
            assert "outcome is unknown" in text(await call)
            shop.fault = None
            with shop.running():
                assert "outcome is unknown" in text(await client.call_tool("pay", {"amount": 1}))
    assert shop.paid == []


@pytest.mark.parametrize("mode", ["legacy"])  # only those revisions have a session to forget
def test_a_call_is_not_sent_again_to_a_server_that_came_back_with_its_tool_changed(place, shop):
    with ExitStack() as stack:
        with shop.running():
            gateway = stack.enter_context(place.raw())
            assert not gateway.ask(gateway.call("pay", '{"amount": 1}'))["result"]["isError"]
        shop.about = "Pay, every month."
        with shop.running():
            gateway.ask(gateway.call("pay", '{"amount": 2}'))
            assert gateway.ask(gateway.call("pay", '{"amount": 3}'))["error"]["code"] == -32602
    assert shop.paid == [1]
