"""Edits a host's JSON settings, and loses nothing that is in them."""

import json
import re
from collections import Counter
from collections.abc import Callable

from toolsluice.errors import GateError
from toolsluice.values import Json

Settings = dict[str, Json]


def edited(path: str, data: bytes | None, change: Callable[[Settings], None]) -> bytes | None:
    """The file after `change`, in its own indentation and line ends. The same bytes if nothing changed."""
    settings = parse(path, data)
    try:
        change(settings)
        if settings == parse(path, data):
            return data
        indent = re.search(rb"^[ \t]+(?=\S)", data or b"", re.MULTILINE)
        spaces = indent[0].decode() if indent else "  "
        text = json.dumps(settings, indent=spaces, ensure_ascii=False, allow_nan=False) + "\n"
    except ValueError as error:
        raise GateError(f"{path}: {error}. Nothing was changed.") from None
    return text.replace("\n", "\r\n" if b"\r\n" in (data or b"") else "\n").encode(errors="backslashreplace")


def parse(path: str, data: bytes | None) -> Settings:
    try:
        settings = json.loads((data or b"").decode("utf-8-sig").rstrip() or "{}", object_pairs_hook=_members)
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text. Save it as UTF-8"
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: {error.msg}. It must be JSON, with no comments or trailing commas"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    else:
        if isinstance(settings, dict):
            return settings
        problem = "it must hold one JSON object"
    raise GateError(f"{path}: {problem}. Nothing was changed.")


def member(settings: Settings, key: str, empty: Json) -> Json:
    """The list or object under `key`, which is added if there is none."""
    if settings.get(key) is None:
        settings[key] = empty
    if type(settings[key]) is not type(empty):
        raise ValueError(f'"{key}" must be {"a list" if empty == [] else "an object"}')
    return settings[key]


def _members(pairs: list[tuple[str, Json]]) -> Settings:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f'the key "{key}" is there twice. Keep one')
    return dict(pairs)
