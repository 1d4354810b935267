"""The shop's own login, kept small. All that the gate needs of it is a `User`."""

import hashlib
import hmac
import secrets
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy import select

from toolsluice import User

from .db import Account, new_db

router = APIRouter()

FORM = """<!doctype html><title>Log in</title><form method="post">
<label>Name <input name="name"></label> <label>Password <input name="password" type="password"></label>
<button>Log in</button></form>"""


def hash_password(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5)


def logged_in(request: Request) -> User | None:
    digest = hashlib.sha256(request.cookies.get("login", "").encode()).hexdigest()
    with new_db() as db:
        account = db.scalar(select(Account).where(Account.login_hash == digest))
        return User(account.name, roles=[account.role]) if account else None


@router.get("/login")
def login_form() -> HTMLResponse:
    return HTMLResponse(FORM)


@router.post("/login")
def log_in(name: Annotated[str, Form()], password: Annotated[str, Form()]) -> RedirectResponse:
    token = secrets.token_urlsafe()
    with new_db.begin() as db:
        account = db.get(Account, name)
        if not account or not hmac.compare_digest(
            account.password_hash, hash_password(password, account.salt)
        ):
            raise HTTPException(401, "Wrong name or password.")
        account.login_hash = hashlib.sha256(token.encode()).hexdigest()
        response = RedirectResponse("/inbox/" if account.role == "manager" else "/docs", 303)
    response.set_cookie("login", token, httponly=True, samesite="strict")
    return response
