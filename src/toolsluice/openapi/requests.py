"""The request that some arguments make. No value can change its host, its headers or its operation."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

import httpx2
import re2  # type: ignore[import-untyped]

from toolsluice.errors import ToolError
from toolsluice.openapi import styles
from toolsluice.openapi.arguments import FORM, MULTIPART, VARIABLE, Layout, Slot, is_json
from toolsluice.openapi.endpoint import Endpoint
from toolsluice.values import Arguments, Json, dumps

MAX_URL_CHARS = 32_768
_IN_A_PATH = "/%:@!$&'()*+,;="
_DATA = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,", re.ASCII)
_BYTES = "application/octet-stream"

_Given = list[tuple[Slot, Json]]


def request(
    endpoint: Endpoint, layout: Layout, arguments: Arguments, others: Iterable[str]
) -> httpx2.Request:
    """`others` are the API's paths that have the same method. Raises ToolError."""
    given: dict[str, _Given] = {place: [] for place in ("path", "query", "header", "cookie", "body")}
    for name, value in arguments.items():
        if name not in layout.slots:  # an application's own call, which no schema has seen
            raise TypeError(f'{layout.method} {layout.path} has no argument "{name}"')
        slot = layout.slots[name]
        if value is not None or slot.place == "body":
            given[slot.place].append((slot, value))
    template, _, own_query = layout.path.partition("?")
    path = _path(template, given["path"])
    _require_own(template, unquote(path).lower(), map(str.lower, others))  # many servers ignore case
    query = [endpoint.query, quote(own_query, _IN_A_PATH), *_pairs(endpoint, layout, given["query"])]
    url = f"{endpoint.url}{path}?{'&'.join(filter(None, query))}".removesuffix("?")
    if len(url) > MAX_URL_CHARS:
        raise ToolError(f"the address would be longer than {MAX_URL_CHARS} characters")
    headers = endpoint.headers.copy()
    headers.update({slot.name: styles.in_header(slot, value) for slot, value in given["header"]})
    if cookies := list(_pairs(endpoint, layout, given["cookie"])):
        headers["cookie"] = "; ".join([*headers.get_list("cookie"), *cookies])
    body = _body(layout, given["body"])
    if "content" in body:
        headers["content-type"] = layout.media
    elif body:
        headers.pop("content-type", None)  # it has to name the boundary
    return httpx2.Request(layout.method, url, headers=headers, **body)


def _path(template: str, given: _Given) -> str:
    values = {slot.name: _segment(slot, value) for slot, value in given}
    pieces = VARIABLE.split(template)  # every second one is a name
    if missing := [name for name in pieces[1::2] if name not in values]:
        raise ToolError(f"{missing[0]}: it is part of the path, and needs a value")
    path = "".join(values[piece] if n % 2 else quote(piece, _IN_A_PATH) for n, piece in enumerate(pieces))
    if any(segment.partition(";")[0].strip() in (".", "..") for segment in unquote(path).split("/")):
        raise ToolError('a part of the path cannot be "." or ".."')
    return path


def _segment(slot: Slot, value: Json) -> str:
    text = styles.in_path(slot, value)
    # Many servers unescape a path before they route it, and some do so twice.
    for plain in (unquote(text), unquote(unquote(text))):
        if "\\" in plain or re.search(r"[\x00-\x1f\x7f]", plain):
            raise ToolError(f"{slot.name}: a part of the path cannot hold a backslash or a control character")
        if "/" in plain and not slot.takes_slashes:
            raise ToolError(f'{slot.name}: a part of the path cannot hold "/"')
        if not all(plain.split("/")) or ".." in plain.split("/"):
            raise ToolError(f'{slot.name}: a part of the path cannot be empty, or ".."')
    return text


def _require_own(template: str, path: str, others: Iterable[str]) -> None:
    """`/users/{id}` with the id `export` would be a call of `/users/export`, past that one's rules."""
    own = len(VARIABLE.sub("", template))
    for other in others if "{" in template else ():
        if path.startswith(other.partition("{")[0]):
            fixed = VARIABLE.split(other)[::2]
            may_win = sum(map(len, fixed)) > own and all(piece in path for piece in fixed)
            if may_win and re2.fullmatch("[^/]+".join(map(re2.escape, fixed)), path):
                raise ToolError("with these values the path would be that of another operation")


def _pairs(endpoint: Endpoint, layout: Layout, given: _Given) -> Iterator[str]:
    for slot, value in given:
        taken = {other.name.lower() for other in layout.slots.values() if other.place == slot.place}
        for name, text in styles.pairs(slot, value):
            is_own = name == slot.name or slot.style == "deepObject"
            if not is_own and (name.lower() in taken or endpoint.withholds(slot.place, name)):
                raise ToolError(f'{slot.name}: its key "{name[:60]}" would be taken for another parameter')
            yield f"{styles.escaped(name)}={text}"


def _body(layout: Layout, given: _Given) -> dict[str, Any]:
    if not (given or layout.needs_body):
        return {}
    is_whole = given and not given[0][0].name
    value = given[0][1] if is_whole else {slot.name: item for slot, item in given}
    if is_json(layout.media):
        return {"content": dumps(value).encode()}
    if layout.media not in (FORM, MULTIPART):
        if not isinstance(value, str):
            raise ToolError("body: it must be text")
        return {"content": _file(*given[0])[0] if given[0][0].is_file else value.encode()}
    members = ((name, item) for name, item in (value or {}).items() if item is not None)
    fields = [(layout.fields.get(name) or Slot("body", name), item) for name, item in members]
    if layout.media == MULTIPART:
        parts = [(slot.name, part) for slot, item in fields for part in _parts(slot, item)]
        return {"files": parts} if parts else {}
    pairs = (pair for slot, item in fields for pair in styles.pairs(_in_a_form(slot, item), item))
    return {"content": "&".join(f"{styles.escaped(name)}={text}" for name, text in pairs).encode()}


def _in_a_form(slot: Slot, value: Json) -> Slot:
    """An object is JSON unless the spec gives it a style. Spread out, its keys might pass for fields."""
    has_objects = any(isinstance(item, dict) for item in styles.listed(value))
    is_spread = slot.style == "form" and slot.explode
    return slot._replace(media="application/json") if has_objects and is_spread else slot


def _parts(slot: Slot, value: Json) -> Iterator[tuple[str | None, bytes, str | None]]:
    for item in [value] if is_json(slot.media) else styles.listed(value):
        if slot.is_file and isinstance(item, str):
            yield slot.name, *_file(slot, item)
        elif is_json(slot.media) or isinstance(item, dict | list):
            yield None, dumps(item).encode(), slot.media or "application/json"
        else:
            yield None, styles.scalar(slot, item).encode(), slot.media or None


def _file(slot: Slot, text: str) -> tuple[bytes, str]:
    if not (found := _DATA.match(text)):
        return text.encode(), slot.media or _BYTES
    try:
        return base64.b64decode(text[found.end() :], validate=True), found[1]
    except ValueError:
        raise ToolError(f"{slot.name or 'body'}: what follows base64, is not base64") from None
