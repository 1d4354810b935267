"""JSON in and out, with every number exact."""

import codecs
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from toolsluice.errors import Refusal
from toolsluice.tools import parsing
from toolsluice.tools.limits import Limits
from toolsluice.values import Arguments, Json, dumps


class Body(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt field must not turn an edit into a plain approval."""


B = TypeVar("B", bound=Body)


def json_response(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dumps(value).encode(errors="backslashreplace"), status, headers, "application/json")


def read_body(data: bytes, shape: type[B]) -> B:
    fields = read_object(data.removeprefix(codecs.BOM_UTF8), "The body")
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:
        raise HTTPException(400, f"The body is not valid: {error}.") from None


def read_object(text: str | bytes, what: str) -> Arguments:
    """As strict as for a model's arguments. The size has been checked, and the core checks edits."""
    try:
        return parsing.read(text, Limits(argument_bytes=2**40, depth=192)).arguments
    except Refusal as refusal:
        problem = refusal.message.removesuffix(parsing.RETRY).replace("The arguments are", f"{what} is", 1)
        raise HTTPException(400, " ".join(problem.replace("- arguments: ", "it ").split())) from None
