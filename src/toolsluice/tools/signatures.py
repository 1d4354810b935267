"""Reads a function's signature, and wires its parameters to a tool's arguments and injected values."""

import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from functools import partial
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from toolsluice.errors import RegistryError
from toolsluice.tools.hooks import Hook, Source
from toolsluice.tools.injected import InjectedMark
from toolsluice.user import User

EMPTY = inspect.Parameter.empty


class Signature:
    def __init__(self, function: Callable[..., object]) -> None:
        try:
            self.declared = inspect.signature(function)
        except (TypeError, ValueError):
            raise RegistryError(f"{function!r} is not a function with a signature") from None
        self.function = function
        layers = _layers(function)
        self.is_async = any(map(inspect.iscoroutinefunction, layers))
        self.code = layers[-1]
        self.label = getattr(self.code, "__name__", "the function")
        if inspect.isgeneratorfunction(layers[0]) or inspect.isasyncgenfunction(layers[0]):
            raise RegistryError(f"{self.label} is a generator; return the whole result instead")
        self.names = _surrounding_names(getattr(self.code, "__globals__", {}))
        # What a partial has fixed is the engineer's choice, and not the model's to change.
        fixed = {name for layer in layers if isinstance(layer, partial) for name in layer.keywords}
        self.parameters = [p for p in self.declared.parameters.values() if p.name not in fixed]
        self.fixed = frozenset(fixed)

    def take_self(self) -> bool:
        """Whether this is a method in a class body; if so its first parameter is dropped."""
        scope = getattr(self.code, "__qualname__", "").rpartition(".")[0]
        in_class = bool(scope) and not scope.endswith("<locals>")
        first = self.parameters[0] if self.parameters else None
        if not (in_class and inspect.isfunction(self.function) and first and first.name == "self"):
            return False
        del self.parameters[0]
        return True

    def resolve(self, annotation: object) -> Any:
        holder = types.SimpleNamespace(__annotations__={"value": annotation})
        try:
            return typing.get_type_hints(holder, self.names, self.names, include_extras=True)["value"]
        except Exception as error:
            raise RegistryError(
                f"the annotation {annotation!r} cannot be read ({error}); define or import its names first"
            ) from None

    def injected(self, parameter: inspect.Parameter) -> Source | None:
        if parameter.annotation is EMPTY:
            return None
        try:
            parts = _parts(self.resolve(parameter.annotation))
        except RegistryError:
            # The type of an injected value is often imported for type checkers only.
            text = str(parameter.annotation)
            patterns = {r"\bInjected(Mark)?\b": InjectedMark, r"\bNone\b|\bOptional\b": type(None)}
            patterns[r"\bInjected\[['\"]?User\b"] = User
            parts = [part for pattern, part in patterns.items() if re.search(pattern, text)]
        if not any(part is InjectedMark for part in parts):
            return None
        name = "user" if any(part is User for part in parts) else parameter.name
        takes_none = any(part is type(None) for part in parts)
        return Source(parameter.name, "injected", name, None, parameter.default is EMPTY, takes_none)


class Inputs(NamedTuple):
    """What a tool offers to its hooks."""

    is_argument: Callable[[str], bool]
    defaults: Mapping[str, object]
    injected: Mapping[str, Source]


def wire(
    signature: Signature, inputs: Inputs, extras: Collection[str] = (), *, is_method: bool = False
) -> Hook:
    sources: dict[str, Source] = {}
    takes_rest = False
    for parameter in signature.parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise RegistryError(f'{signature.label}: "{parameter.name}" cannot be passed by name')
        if parameter.kind is parameter.VAR_KEYWORD:
            takes_rest = True
        else:
            sources[parameter.name] = _source(signature, parameter, inputs, extras)
    if takes_rest:
        sources = {**inputs.injected, **sources}
    return Hook(signature.function, signature.is_async, tuple(sources.values()), takes_rest, is_method)


def _source(
    signature: Signature, parameter: inspect.Parameter, inputs: Inputs, extras: Collection[str]
) -> Source:
    name, optional = parameter.name, parameter.default is not EMPTY
    if own := signature.injected(parameter):
        return own
    if name in inputs.injected:
        shared = inputs.injected[name]
        return shared._replace(required=False, fallback=None) if optional else shared
    if name in extras and name not in inputs.defaults:
        return Source(name, "gate", name, None if optional else lambda: None)
    if inputs.is_argument(name):
        default = inputs.defaults.get(name)
        return Source(
            name, "argument", name, None if optional and default is None else partial(deepcopy, default)
        )
    offered = ", ".join([*inputs.defaults, *inputs.injected, *extras]) or "nothing"
    raise RegistryError(
        f'{signature.label} takes "{name}", which the tool does not have. It may take: {offered}, '
        "or a parameter annotated Injected[...]"
    )


def wire_handler(signature: Signature, inputs: Inputs) -> tuple[Hook, Inputs]:
    """The handler of a tool whose schema was given, and what that tool's hooks may take."""
    injected = injected_parameters(signature)
    if clash := [name for name in (*injected, *signature.fixed) if name in inputs.defaults]:
        raise RegistryError(f'"{clash[0]}" is set by the application, so it cannot be in the input schema')
    optional = {p.name: p.default for p in signature.parameters if p.default is not EMPTY}
    # A default that the schema does not mention is the handler's own business.
    signature.parameters = [
        p
        for p in signature.parameters
        if p.kind is not p.VAR_POSITIONAL
        and (p.name not in optional or p.name in injected or inputs.is_argument(p.name))
    ]
    defaults = {name: optional.get(name, default) for name, default in inputs.defaults.items()}
    inputs = Inputs(inputs.is_argument, defaults, injected)
    hook = wire(signature, inputs)
    named = {source.parameter for source in hook.sources}
    if not hook.takes_rest and (missing := [name for name in defaults if name not in named]):
        raise RegistryError(f'the handler does not take the argument "{missing[0]}"; add it, or **arguments')
    return hook._replace(takes_rest=True), inputs


def injected_parameters(signature: Signature) -> dict[str, Source]:
    found = {}
    for parameter in signature.parameters:
        if source := signature.injected(parameter):
            fallback = None if source.required else partial(getattr, parameter, "default")
            found[parameter.name] = source._replace(fallback=fallback)
    return found


def _parts(annotation: object) -> list[object]:
    """What an annotation is made of, through Annotated, unions and `type` aliases."""
    if get_origin(annotation) in (Annotated, typing.Union, types.UnionType):
        return [part for argument in get_args(annotation) for part in _parts(argument)]
    if type(annotation).__name__ == "TypeAliasType" and InjectedMark in get_args(
        value := getattr(annotation, "__value__", None)
    ):
        return _parts(value)
    return [annotation]


def _layers(function: Any) -> list[Any]:
    """The callable, and what it calls in turn, down to a plain function."""
    if isinstance(function, partial):
        return [function, *_layers(function.func)]
    if hasattr(function, "__wrapped__"):
        return [function, *_layers(function.__wrapped__)]
    if inspect.isroutine(function) or inspect.isclass(function):
        return [function]
    return [function, *_layers(function.__call__)]


def _surrounding_names(module: dict[str, Any]) -> dict[str, Any]:
    """The names that a postponed annotation can mean: the module's, and those of its running scopes."""
    scopes = []
    frame: types.FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is module:
            scopes.append(frame.f_locals)
            if frame.f_code.co_flags & inspect.CO_OPTIMIZED and "<locals>" not in frame.f_code.co_qualname:
                break
        frame = frame.f_back
    return {name: value for scope in (module, *reversed(scopes)) for name, value in scope.items()}
