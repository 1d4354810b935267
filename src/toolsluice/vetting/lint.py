"""Finds what makes a model pick the wrong tool or argument, and what a description may be hiding."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolsluice.output.visible import visible
from toolsluice.tools.tool import Tool
from toolsluice.values import Json
from toolsluice.vetting.fields import is_free_text, leaves, words
from toolsluice.vetting.instructions import instruction_in

MOST_PARAMETERS = 10


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FILLER = _set("a an the this that of to for and or in on with by it is from")
_EMPTY = _FILLER | _set(
    "do does run runs execute executes exec process processes handle handles manage manages perform performs "
    "call calls invoke get gets set use uses used tool function func helper util utility handler action "
    "operation task thing things stuff something data info item items misc various generic general main my "
    "new test tmp temp foo bar api request todo tbd description"
)
_SYNONYMS = {
    **dict.fromkeys(("fetch", "retrieve", "lookup"), "get"),
    **dict.fromkeys(("find", "query"), "search"),
    **dict.fromkeys(("modify", "edit", "change"), "update"),
    "remove": "delete",
}
_LOOKS = str.maketrans("10", "lo")
_IDENTITY = re.compile(
    r"(?:current|acting|caller|requester|requesting|authenticated|session|my)_(?:user|account)(?:_id|_name)?"
    r"|(?:tenant|user|caller|actor|requester|principal)_id|tenant|is_admin|user_role|as_user|on_behalf_of"
)
_VALUE = r"""(?:'[\w .-]{1,30}'|"[\w .-]{1,30}"|`[\w .-]{1,30}`)"""
_CHOICES = re.compile(
    r"(?i:\b(?:one of|(?:valid|allowed|possible|supported|accepted) (?:values|options)(?: are)?|options are))"
    r"\b:? *[\[(]?['\"`]?[\w.-]{1,30}['\"`]? *(?:[,|/]| or )"
    rf"|(?i:\beither) [\w.-]{{1,30}} or [\w.-]{{1,30}}(?:\.|$)|{_VALUE}\)?,? or [^'\"`.]{{0,30}}{_VALUE}"
)
_OPEN_ENDED = re.compile(r"(?i)\be\.g\b|\b(?:for example|such as|examples?|like|etc|default|if|for)\b")
# Emoji and the Persian and Indic scripts need joiners and selectors, between characters of their own.
_JOINED = re.compile(r"(?<=[^\0-\x7f\ufe0f\u200c\u200d])(?:\ufe0f?[\u200c\u200d](?=[^\0-\x7f])|\ufe0f)")
_SPACES = dict.fromkeys(map(ord, "\n\r\t\xa0\u2009\u202f\u3000"), " ")


class Remark(NamedTuple):
    tool: str
    kind: str
    message: str

    @property
    def is_alarming(self) -> bool:
        return self.kind in ("hidden-instructions", "invisible-characters")


def lint(tools: Iterable[Tool]) -> list[Remark]:
    remarks: list[Remark] = []
    first: dict[object, str] = {}  # by a likeness, so that no two tools are ever compared
    for tool in tools:
        found = [*_hidden(tool), *_vague(tool), *_arguments(tool)]
        twins = [(first.setdefault((what, key), tool.name), what) for what, key in _likenesses(tool)]
        for other, what in [twin for twin in twins if twin[0] != tool.name][:1]:
            found.append(
                ("look-alike", f"its {what} is hard to tell from that of {other}. Say how they differ.")
            )
        remarks += [Remark(tool.name, kind, message) for kind, message in found]
    return remarks


def _likenesses(tool: Tool) -> Iterator[tuple[str, object]]:
    name = [_SYNONYMS.get(word, word) for word in words(tool.name)]
    yield "name", "".join(name).translate(_LOOKS)
    if _FILLER.isdisjoint(name):  # csv_to_json is not json_to_csv
        yield "name", tuple(sorted(name))
    said = (word.removesuffix("s") for word in words(tool.description) if word not in _FILLER)
    if meaning := tuple(_SYNONYMS.get(word, word) for word in said):
        yield "description", meaning


def _vague(tool: Tool) -> Iterator[tuple[str, str]]:
    name = {word for word in words(tool.name) if not word.isdigit()}
    if name <= _EMPTY or len(tool.name) < 2:
        yield (
            "vague-name",
            "the name does not say what it acts on. Use a verb and a noun, as in cancel_order.",
        )
    said = words(tool.description)
    if not said:
        yield "vague-description", "it has no description. Say what it does and when to use it."
    elif set(said) <= _EMPTY or (len(said) <= 2 and set(said) <= name):
        yield "vague-description", "the description adds nothing to the name. Say when to use it."


def _arguments(tool: Tool) -> Iterator[tuple[str, str]]:
    count = sum(field is not False for field in tool.input_schema.get("properties", {}).values())
    if count > MOST_PARAMETERS:
        yield (
            "too-many-parameters",
            f"it takes {count}. Past {MOST_PARAMETERS}, split it or forbid the rare ones.",
        )
    for path, schema in leaves(tool.input_schema):
        if schema and _IDENTITY.fullmatch("_".join(words(path.rpartition(".")[2]))):
            yield (
                "identity",
                f'the model chooses "{path}". If it says who is calling, inject it or add a rule.',
            )
        text = str(schema.get("description", ""))
        is_open = "pattern" in schema or path in tool.kinds
        found = _CHOICES.search(text) if is_free_text(schema) and not is_open else None
        if found and not _OPEN_ENDED.search(text, 0, found.end()):
            yield (
                "should-be-enum",
                f'"{path}" lists its values in words, but takes any text. Give it an enum.',
            )


def _hidden(tool: Tool) -> Iterator[tuple[str, str]]:
    places = {
        "the description": tool.description,
        "the schema": tool.input_schema,
        "the title": {**tool.hints},
    }
    for place, value in places.items():
        text = "\n".join(_texts(value))
        unseen = [c for c in dict.fromkeys(_JOINED.sub("", text).translate(_SPACES)) if visible(c) != c]
        if unseen:
            yield "invisible-characters", f"{place} holds {' '.join(f'U+{ord(c):04X}' for c in unseen[:5])}."
        if found := instruction_in(text):
            yield "hidden-instructions", f'{place} {found[0]}: "{found[1]}"'


def _texts(value: Json) -> Iterator[str]:
    """A model reads all of a schema: its names, defaults and examples too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(item)
