"""A real FastAPI application on a loopback port, which notes every request that it gets."""

import gzip
import socket
import threading
import time
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Literal

import uvicorn
from fastapi import (
    Cookie,
    Depends,
    FastAPI,
    Form,
    Header,
    HTTPException,
    Query,
    Request,
    Response,
    UploadFile,
)
from fastapi.responses import RedirectResponse, StreamingResponse
from fastapi.security import APIKeyHeader
from pydantic import BaseModel, Field

KEY = "plain-words-0451"


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


class Order(BaseModel):
    id: int = Field(0, json_schema_extra={"readOnly": True})
    status: Literal["open", "paid"]
    total: Decimal = Decimal(0)
    parts: list[Part] = []


class Renaming(BaseModel):
    id: int


def application():  # noqa: C901
    app = FastAPI(title="Shop API")
    app.state.orders = orders = {1: Order(id=1, status="open")}
    app.state.seen, app.state.script = [], []

    def logged_in(key: Annotated[str, Depends(APIKeyHeader(name="X-Shop"))]):
        if key != KEY:
            raise HTTPException(401)
        return key

    @app.get("/orders/{id}", operation_id="get_order")
    def get_order(id: int):
        """Look up an order."""
        if id not in orders:
            raise HTTPException(404, "no such order")
        return orders[id]

    @app.post("/orders", operation_id="create_order", status_code=201)
    def create_order(order: Order):
        orders[len(orders) + 1] = order = order.model_copy(update={"id": len(orders) + 1})
        return order

    @app.delete("/orders/{id}", operation_id="delete_order", status_code=204)
    def delete_order(id: int):
        del orders[id]

    @app.put("/orders/{id}", operation_id="renumber")
    def renumber(id: int, body: Renaming, other: Annotated[int, Query(alias="id")] = 0):
        return [id, other, body.id]

    @app.get("/notes/export", operation_id="export_notes")
    def export_notes():
        return "all of them"

    @app.get("/notes/{name}", operation_id="get_note")
    def get_note(
        name: str,
        tag: Annotated[list[str] | None, Query()] = None,
        x_trace: Annotated[str | None, Header()] = None,
        theme: Annotated[str | None, Cookie()] = None,
    ):
        return {"name": name, "tag": tag, "trace": x_trace, "theme": theme}

    @app.post("/comments", operation_id="comment")
    def comment(text: Annotated[str, Form()], stars: Annotated[list[int], Form()]):
        return [text, stars]

    @app.post("/files", operation_id="upload")
    async def upload(file: UploadFile, label: Annotated[str, Form()]):
        return [label, list(await file.read()), file.content_type]

    @app.get("/me", operation_id="me")
    def me(key: Annotated[str, Depends(logged_in)], response: Response):
        response.set_cookie("visit", "1")
        return {"greeting": f"hello {key}"}

    @app.get("/report", operation_id="report")
    def report():
        return {"lines": [f"line {number}" for number in range(300)]}

    @app.get("/moody", operation_id="read_moody")
    @app.post("/moody", operation_id="write_moody")
    def moody():
        return app.state.script.pop(0) if app.state.script else "fine"

    return app


def answer(status, content="", **headers):
    return Response(content, status, {name.replace("_", "-"): value for name, value in headers.items()})


def redirect(status, url):
    return RedirectResponse(url, status)


def broken_off():
    def chunks():
        yield b"half"
        raise ConnectionAbortedError

    return StreamingResponse(chunks())


def zipped(size):
    return answer(200, gzip.compress(b"a" * size, 1), content_encoding="gzip", content_type="text/plain")


@contextmanager
def serving(app):
    async def noting(scope, receive, send):
        request = Request(scope, receive)
        request.sent, request.time = await request.body(), time.monotonic()
        app.state.seen.append(request)
        messages = [{"type": "http.request", "body": request.sent}]

        async def again():
            return messages.pop() if messages else await receive()

        await app(scope, again, send)

    server = uvicorn.Server(uvicorn.Config(noting, lifespan="off", log_level="critical", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app.state.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield app
        finally:
            server.should_exit = True
            thread.join()
