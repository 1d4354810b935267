"""What a model is told in words: the rules that a provider's schemas cannot hold, and examples."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from toolsluice.tools.dialect import Schema
from toolsluice.tools.fields import replace_at
from toolsluice.tools.jsonable import to_json
from toolsluice.tools.metadata import UNSTATED
from toolsluice.tools.places import HIDDEN
from toolsluice.values import Json, dumps

if TYPE_CHECKING:
    from toolsluice.tools.tool import Tool

_PHRASES = {
    "enum": "One of: {}.",
    "format": "Format: {}.",
    "pattern": "Must match /{}/.",
    "minLength": "At least {} characters.",
    "maxLength": "At most {} characters.",
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "exclusiveMinimum": "More than {}.",
    "exclusiveMaximum": "Less than {}.",
    "multipleOf": "A multiple of {}.",
    "minItems": "At least {} items.",
    "maxItems": "At most {} items.",
    "uniqueItems": "No item twice.",
    "prefixItems": "The items, in order: {}.",
    "minProperties": "At least {} fields.",
    "maxProperties": "At most {} fields.",
}


def rule(keyword: str, value: Json) -> str:
    if keyword not in _PHRASES:
        return condition({keyword: value})
    if value is False:
        return ""
    phrase = _PHRASES[keyword].replace("s.", ".") if value == 1 else _PHRASES[keyword]
    return phrase.format(value if isinstance(value, str) else dumps(value))


def condition(schema: Schema) -> str:
    return f"Must also fit this JSON Schema: {dumps(schema)}."


def annotations(about: Schema) -> list[str]:
    return [
        about.get("description", ""),
        "Deprecated." if about.get("deprecated") is True else "",
        "Must fit exactly one of the alternatives." if about.get("exclusive") else "",
        f"Examples: {dumps(about['examples'])}." if about.get("examples") else "",
        f"Default: {dumps(about['default'])}." if about.get("default") is not None else "",
    ]


def joined(sentences: Iterable[str]) -> str:
    *earlier, last = [sentence for sentence in sentences if sentence] or [""]
    return " ".join([*(f"{text}." if text[-1].isalnum() else text for text in earlier), last])


def tool_description(tool: "Tool", of_arguments: str = "") -> str:
    """The tool's own words, then what holds for its arguments as a whole, then its examples."""
    calls, refusals = [], []
    for request, arguments in tool.examples:
        if arguments is None:
            refusals.append(f"- {dumps(request)}")
        elif arguments is UNSTATED:
            calls.append(f"- {dumps(request)}")
        else:
            shown = to_json(arguments)
            for path in (path for path, kind in tool.kinds.items() if kind in HIDDEN):
                shown = replace_at(shown, path, lambda _: "[hidden]")
            calls.append(f"- {dumps(request)} -> {dumps(shown)}")
    parts = [
        tool.description,
        of_arguments if of_arguments != tool.description.strip() else "",
        "\n".join(["Examples:", *calls]) if calls else "",
        "\n".join(["Do not call this tool for:", *refusals]) if refusals else "",
    ]
    return "\n\n".join(filter(None, parts))
