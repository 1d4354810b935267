"""The web application: each worker has a gate of its own, and they share its store."""

from collections.abc import Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request
from pydantic import BaseModel

from toolsluice import Execution, Gate, Result, Session, User
from toolsluice.web import inbox_app, start_webhooks

from . import login
from .db import new_db
from .tools import query_order, refund


@contextmanager
def commit(execution: Execution) -> Iterator[None]:
    """Success is recorded only after this commit. After an error, closing `db` rolls back."""
    yield
    execution.injected["db"].commit()


gate = Gate([query_order, refund], policy=Path(__file__).parents[1] / "toolsluice.toml", around=commit)


@asynccontextmanager
async def lifespan(app: FastAPI):
    with gate, start_webhooks(gate):
        yield


def manager(request: Request) -> User | None:
    """Whoever this returns can read every request, so customers get None."""
    user = login.logged_in(request)
    return user if user and "manager" in user.roles else None


app = FastAPI(lifespan=lifespan)
app.include_router(login.router)
app.mount("/inbox", inbox_app(gate, identify=manager, login_url="/login"))


def open_chat(chat: int, user: Annotated[User | None, Depends(login.logged_in)]) -> Iterator[Session]:
    if user is None:
        raise HTTPException(401, "Log in first.")
    with new_db() as db:
        yield gate.session(agent="support", user=user, id=f"{user.id}:{chat}", inject={"db": db})


Chat = Annotated[Session, Depends(open_chat)]


class ToolCall(BaseModel):
    """What a model proposed, as its provider gives it."""

    id: str
    name: str
    arguments: str


@app.post("/chats/{chat}/calls")
def call(proposed: ToolCall, session: Chat) -> dict:
    return reply(session.call(proposed.name, proposed.arguments, call_id=proposed.id))


@app.post("/chats/{chat}/resume/{approval_id}")
def resume(approval_id: str, session: Chat) -> dict:
    return reply(session.resume(approval_id))


def reply(result: Result) -> dict:
    return {name: getattr(result, name) for name in ("status", "content", "approval_id", "replayed")}
