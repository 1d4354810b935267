"""An HTTP API's operations as tools, from its OpenAPI 3.0 or 3.1 spec."""

import logging
import os
from collections.abc import Mapping

from toolsluice.openapi.api import Api
from toolsluice.openapi.spec import Spec
from toolsluice.output.visible import visible
from toolsluice.tools.tool import Tool
from toolsluice.values import Json

__all__ = ["openapi_tools"]


def openapi_tools(
    spec: str | os.PathLike[str] | Mapping[str, Json],
    *,
    url: str | None = None,
    headers: Mapping[str, str] | None = None,
    prefix: str = "",
    trust_hints: bool = False,
) -> list[Tool]:
    """A tool for each operation. One that cannot be used is logged and left out.

    Raises GateError if the spec cannot be read at all.

    Args:
        spec: A JSON or YAML file, or the document itself.
        url: Where calls go. Without `headers`, it defaults to the spec's first server.
        headers: Sent with every call. The model never sees the credentials among them.
        prefix: Put before each tool's name.
        trust_hints: Take GET and HEAD for reads, which run unasked, and PUT for idempotent.
    """
    api = Api(Spec(spec), url, headers or {}, prefix=prefix, trust_hints=trust_hints)
    for name, problem in api.problems.items():
        logging.getLogger("toolsluice").warning("%s", visible(f'"{name}" is left out. {problem}'))
    return list(api.tools.values())
