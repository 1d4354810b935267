"""Finds rules that a server's tools would slip past, because nothing says what their arguments mean.

This only advises. A guess from an argument's name never decides a call.
"""

import re
from collections.abc import Iterator, Sequence

from toolsluice.policy.model import Policy
from toolsluice.tools.profile import Kind
from toolsluice.tools.tool import Tool
from toolsluice.values import Json, dumps

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PATH = {"path", "filepath", "file", "filename", "dir", "directory", "folder", "cwd", "source", "destination"}
# For each effect key, the last words of the arguments that it probably ought to see.
_NAMES: dict[str, set[str]] = {
    "read": _PATH,
    "write": _PATH,
    "host": {"url", "uri", "endpoint"},
    "run": {"command", "cmd"},
    "recipient": {"recipient", "to", "cc", "bcc"},
}
_KINDS: dict[str, Kind] = {"host": "url", "run": "shell", "recipient": "recipient"}
_DEEPEST = 4


def warnings(policy: Policy, tools: Sequence[Tool]) -> Iterator[str]:
    rules = [rule for layer in policy.layers for rule in layer.rules if rule.effect in _NAMES]
    unprotected = False
    for tool in tools:
        keys = sorted({str(rule.effect) for rule in rules if rule.concerns(tool.name)})
        if found := _unmarked(tool, keys):
            unprotected = True
            kinds = ", ".join(f"{_toml_key(field)} = {dumps(kind)}" for field, kind in found.items())
            yield (
                f"the policy's {' and '.join(key for key in keys if _kind(tool, key) in found.values())} "
                f"rules do not see all that {tool.name} touches. "
                f"If this is right, add it under [tools.{_toml_key(tool.name)}]: kinds = {{ {kinds} }}"
            )
    about_paths = any(
        rule.effect in ("read", "write") and rule.concerns(tool.name) for rule in rules for tool in tools
    )
    has_paths = any(kind.endswith("_path") for tool in tools for kind in tool.kinds.values())
    if about_paths and not (has_paths or unprotected):
        yield (
            "the policy has read or write rules, but they hold for none of the servers' tools. "
            'If an argument is a path, say so under [tools.NAME]: kinds = { ARGUMENT = "read_path" }'
        )


def _unmarked(tool: Tool, keys: Sequence[str]) -> dict[str, Kind]:
    found: dict[str, Kind] = {}
    for field in _text_fields(tool.input_schema, ()):
        last = "".join(_WORD.findall(field)[-1:]).lower().removesuffix("s")
        for key in keys:
            if last in _NAMES[key] and field not in tool.kinds:
                found[field] = _kind(tool, key)
    return found


def _kind(tool: Tool, key: str) -> Kind:
    return _KINDS.get(key, "read_path" if tool.behavior == "read_only" else "write_path")


def _text_fields(schema: Json, at: tuple[str, ...]) -> Iterator[str]:
    if not isinstance(schema, dict) or len(at) > _DEEPEST:
        return
    if "items" in schema:
        yield from _text_fields(schema["items"], at)
    elif "properties" in schema:
        for name, inner in schema["properties"].items():
            yield from _text_fields(inner, (*at, name))
    elif at and "enum" not in schema and "string" in schema.get("type", "string"):
        yield ".".join(at)


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else dumps(name)
