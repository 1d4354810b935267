"""What a tool's fields mean for provenance, and the check of that against its schemas."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from toolsluice.errors import RegistryError
from toolsluice.values import Json

# The gateway keeps an upstream tool's structured content under this key, and labels start from there.
STRUCTURED = "mcp:structured"
WORDS, BLOCKS = "mcp:words", "mcp:blocks"  # beside it: the text of the content blocks, and those, masked

_OF_OUTPUT = ("trusted", "amounts", "author", "own", "paid", "readers")
_OF_ARGUMENTS = ("targets", "seen", "composes")
_RESTRICTING = ("targets", "seen")


class Labels(NamedTuple):
    trusted: tuple[str, ...] = ()  # output fields that no outsider can set; the empty path is the whole
    amounts: tuple[str, ...] = ()  # the same, for sums of money
    author: tuple[str, ...] = ()  # the output field that says who wrote a record
    me: tuple[str, ...] = ()  # what that field holds if the user did; by default, the user's id
    own: tuple[str, ...] = ()  # output fields that only the author can set: trusted in the user's records
    paid: tuple[str, ...] = ()  # output fields with money that the author has paid
    readers: tuple[str, ...] | None = None  # the output is private, and these fields say who can read it
    confidential: bool = False  # the output is for the user alone
    targets: tuple[str, ...] = ()  # arguments that say what is acted on
    seen: tuple[str, ...] = ()  # arguments that must not be invented
    composes: tuple[str, ...] = ()  # text arguments that the model may write even under `strict`
    intent: tuple[str, ...] = ()  # words with which a user asks for this tool


NO_LABELS = Labels()


def tidied(name: str, value: object) -> object:
    """A label as it was written, in the form that `Labels` has. Raises ValueError."""
    if name == "confidential":
        if not isinstance(value, bool):
            raise ValueError(f"confidential must be true or false, not {value!r}")
        return value
    if name == "trusted" and (isinstance(value, bool) or value == ("",)):
        return ("",) if value else ()
    words = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else (value,)
    if not all(isinstance(word, str) and word.strip() for word in words):
        what = "words" if name in ("intent", "me") else "field names"
        raise ValueError(f"{name} must be {what}, not {value!r}")
    if name == "intent" and (joined := [word for word in words if "," in str(word)]):
        raise ValueError(f"intent has a comma in {joined[0]!r}. Give a list, with one word or phrase an item")
    return tuple(str(word).strip() for word in words)


def added(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`own` on top of `base`. What `base` restricts stays restricted."""
    labels = {**base, **own}
    for name in _RESTRICTING:
        if name in base and name in own:
            labels[name] = tuple(dict.fromkeys((*base[name], *own[name])))
    return labels | ({"confidential": True} if base.get("confidential") else {})


def tightened(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`added`, for a file that extends another. Raises ValueError if it would loosen that one."""
    for name in ("trusted", "amounts", "composes", "intent", "me", "own", "paid", "author", "readers"):
        known = base.get(name, own.get(name, ()) if name in ("author", "readers") else ())
        if extra := set(own.get(name, ())) - set(known):
            raise ValueError(f'{name} has "{min(extra)}", which another file\'s table for this tool lacks.')
    return added(base, own)


def verify(labels: Labels, input_schema: Json, output_schema: Json) -> None:
    """Raises RegistryError if a label names a field that the tool's schema rules out."""
    if output_schema and STRUCTURED in output_schema.get("properties", ()):
        output_schema = _readable(output_schema.get(STRUCTURED))
    for names, schema, what in (
        (_OF_ARGUMENTS, input_schema, "argument"),
        (_OF_OUTPUT, output_schema, "output field"),
    ):
        for name in names if schema and schema.get("additionalProperties") is not True else ():
            for path in filter(None, getattr(labels, name) or ()):
                if _nodes(schema, path, is_input=schema is input_schema) is None:
                    raise RegistryError(f'{name}: there is no {what} "{path}"')
    if (labels.me or labels.own or labels.paid) and not labels.author:
        raise RegistryError("me, own and paid depend on who wrote a record. Name that field in author.")
    if both := set(labels.author) & {*labels.trusted, *labels.amounts}:
        raise RegistryError(
            f'"{min(both)}" says who wrote a record, so an outsider sets it. Do not trust it.'
        )


def is_choice(schema: Json, path: str) -> bool:
    """Whether the schema lists every text that this field can hold."""
    texts = [node for node in _nodes(schema, path) or () if not (node.always or node.unions)]
    texts = [node for node in texts if "string" in node.types]
    return bool(texts) and all(node.options for node in texts)


def _readable(schema: Json) -> Json:
    """A server's own output schema. A fault in it is not the policy's."""
    try:
        _nodes(schema or {}, "")
    except (RegistryError, RecursionError):
        return None
    return schema


def _nodes(schema: Json, path: str, *, is_input: bool = True) -> tuple[Any, ...] | None:
    from toolsluice.tools.nodes import Graph
    from toolsluice.tools.places import nodes_at

    return nodes_at([Graph(schema).root], path, root=is_input)
