"""The `@tool` decorator."""

import re
from collections.abc import Callable
from typing import Any, Unpack, overload

from toolsluice.errors import RegistryError
from toolsluice.tools.metadata import Options, checked
from toolsluice.tools.tool import Tool, defining

_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n?|\n)*)", re.MULTILINE)
_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*(?:\n\1[ \t]+.*)*)", re.MULTILINE)


@overload
def tool(
    function: Callable[..., object],
    /,
    *,
    name: str = ...,
    description: str = ...,
    **metadata: Unpack[Options],
) -> Tool: ...


@overload
def tool(
    *, name: str = ..., description: str = ..., **metadata: Unpack[Options]
) -> Callable[[Callable[..., object]], Tool]: ...


def tool(
    function: Callable[..., object] | None = None, /, **metadata: Any
) -> Tool | Callable[[Callable[..., object]], Tool]:
    """Make a Tool of a function or method, sync or async. Raises RegistryError if it cannot be one."""
    if function is None:
        return lambda function: _from_function(function, metadata)
    return _from_function(function, metadata)


def _from_function(function: Callable[..., object], given: dict[str, Any]) -> Tool:
    import inspect

    from toolsluice.tools.contract import Contract
    from toolsluice.tools.derivation import PythonTypes
    from toolsluice.tools.signatures import EMPTY, Inputs, Signature, injected_parameters, wire

    if isinstance(function, staticmethod):
        function = function.__func__
    if not callable(function) or isinstance(function, Tool):
        raise RegistryError(f"@tool takes a function or a method, not {function!r}. For a name, use name=.")
    with defining(given.get("name", getattr(function, "__name__", function))):
        signature = Signature(function)
        is_method = signature.take_self()
        injected = injected_parameters(signature)
        parameters = [p for p in signature.parameters if p.name not in injected]
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise RegistryError(f"{parameter} hides what the tool takes; name each parameter")
            if parameter.annotation is EMPTY:
                raise RegistryError(f'the parameter "{parameter.name}" needs a type annotation')
        description, notes = _read_docstring(inspect.getdoc(signature.code) or "")
        metadata = checked({"name": signature.label, "description": description, **given})
        python = PythonTypes(signature, parameters, notes)
        output_schema = metadata.get("output_schema") or python.output_schema
        contract = Contract(python.input_schema, output_schema, {}, python)
        for path, kind in metadata.get("kinds", {}).items():
            if contract.kinds.get(path, kind) not in (kind, "date"):
                raise RegistryError(f'"{path}" has two kinds: {contract.kinds[path]} by its type, and {kind}')
        if metadata.get("kinds"):
            contract = contract.changed(metadata["kinds"])
        inputs = Inputs(contract.is_argument, dict.fromkeys(contract.defaults), injected)
        return Tool(metadata, contract, wire(signature, inputs, is_method=is_method), inputs)


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and what an `Args:` section says about each parameter."""
    section = _SECTION.search(text)
    if not section:
        return text, {}
    notes = {name: " ".join(words.split()) for _, name, words in _ENTRY.findall(section[1])}
    return _SECTION.sub("", text).strip(), notes
