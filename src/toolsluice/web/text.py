"""Foreign text and values, as a page shows them."""

import json
import re

from markupsafe import Markup, escape

from toolsluice.output.visible import visible
from toolsluice.values import Json, dumps


def pretty(value: Json, indent: str = "") -> str:
    """Indented JSON in which numbers keep their spelling."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        members = (f"{inner}{dumps(name)}: {pretty(item, inner)}" for name, item in value.items())
        return "{\n" + ",\n".join(members) + f"\n{indent}}}"
    if isinstance(value, list | tuple) and value:
        return "[\n" + ",\n".join(inner + pretty(item, inner) for item in value) + f"\n{indent}]"
    return dumps(value)


def marked(text: str) -> Markup:
    """Line breaks stay. Other hidden characters show as escapes, marked so that no text can pose as one."""
    safe = escape(text)
    if not (hidden := _hidden(text)):
        return safe
    run = f"[{re.escape(''.join(hidden))}]+"
    return Markup(re.sub(run, lambda found: f"<mark>{visible(found[0])}</mark>", str(safe)))


def editable(value: Json) -> Markup:
    """JSON for a text box: every character can be seen, and it reads back as the same value."""
    text = pretty(value)
    return escape(text.translate({ord(char): json.dumps(char)[1:-1] for char in _hidden(text)}))


def _hidden(text: str) -> list[str]:
    return [char for char in set(text) if char != "\n" and visible(char) != char]
