"""One request by someone who has logged in, and what of the store they may see."""

import hmac
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest

from toolsluice.approvals.people import Person, person
from toolsluice.approvals.request import Request, Who
from toolsluice.durations import seconds
from toolsluice.errors import ApprovalError
from toolsluice.gate import Gate
from toolsluice.store.audit import Record

TEXT_FILTERS = ("tool", "user", "agent", "approver", "event", "outcome", "session", "trace_id")
_TIME_FILTERS = ("since", "until")
_CURSORS = ("after", "before")


def root_of(request: HttpRequest) -> str:
    """The prefix under which the inbox is mounted."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


class Visitor(NamedTuple):
    by: Who
    csrf: str | None  # None for a bearer token, which no browser sends by itself
    csrf_on_page: bool = False

    def require_own_page(self, request: HttpRequest) -> None:
        sent = request.headers.get("x-csrf-token", "")
        if self.csrf is not None and not hmac.compare_digest(sent.encode(), self.csrf.encode()):
            raise HTTPException(403, "The CSRF token is missing or out of date. Log in again.")


class Visit:
    """The core decides what a visitor sees: each read passes it `by`, or the tenants that it gave."""

    def __init__(self, gate: Gate, request: HttpRequest, visitor: Visitor, body: bytes) -> None:
        self.gate = gate
        self.request = request
        self.visitor = visitor
        self.by = visitor.by
        self.body = body

    @cached_property
    def person(self) -> Person:
        return person(self.gate.policy, self.by)

    def named_request(self) -> Request:
        """The request whose id is in the path."""
        try:
            return self.gate.approvals.get(self.request.path_params["id"], by=self.by)
        except ApprovalError as error:
            raise HTTPException(404, str(error)) from None

    def query(self, *known: str) -> dict[str, str]:
        """The filters that were filled in. A misspelt one would silently match everything."""
        given = {name: value.strip() for name, value in self.request.query_params.items()}
        for name, value in given.items():
            if name not in known:
                raise HTTPException(400, f'Unknown parameter "{name[:64]}". Use: {", ".join(known)}.')
            if not value.isprintable():
                raise HTTPException(400, f'"{name}" holds a character that cannot be printed.')
        return {name: value for name, value in given.items() if value}

    def audit_query(self, *more: str) -> dict[str, str]:
        return self.query(*TEXT_FILTERS, *_TIME_FILTERS, *_CURSORS, *more)

    def records(self, query: dict[str, str], *, newest_first: bool) -> Iterator[Record]:
        filters: dict[str, Any] = dict(query)
        for name in query.keys() & _TIME_FILTERS:
            filters[name] = _moment(name, query[name], self.gate.store.now())
        for name in query.keys() & _CURSORS:
            filters[name] = whole_number(name, query[name], 2**63 - 1)
        return self.gate.audit.search(tenants=self.person.tenants, newest_first=newest_first, **filters)


def whole_number(name: str, text: str, most: int) -> int:
    if not (text.isdecimal() and len(text) < 20 and int(text) <= most):
        raise HTTPException(400, f'"{name}" must be a whole number, at most {most}.')
    return int(text)


def _moment(name: str, text: str, now: float) -> float:
    try:
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        pass
    try:
        return max(0.0, now - seconds(text))
    except ValueError:
        example = 'a time such as "2026-01-31" or "2026-01-31T09:00+08:00", or how long ago, such as "24h"'
        raise HTTPException(400, f'"{name}" must be {example}.') from None
