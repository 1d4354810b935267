"""The parts of an outline: at each place in a value, a choice between forms of one type."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from toolsluice.tools.dialect import Schema
from toolsluice.values import Json, canonical


@dataclass(eq=False)
class Form:
    """Values of one type, or of the type "any". Forms are shared, and may contain themselves."""

    type: str
    rules: list[tuple[str, Json]] = field(default_factory=list)
    conditions: list[Schema] = field(default_factory=list)
    fields: dict[str, "Place"] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    rest: "Place | None" = None  # an array's items, or a map's values
    varies: bool = False  # which fields apply depends on the values of others
    endless: bool = True  # leads to a cycle; also true while the form is being built
    uses: int = 0

    @property
    def places(self) -> list["Place"]:
        return [*self.fields.values(), *([self.rest] if self.rest else [])]


class Choice(NamedTuple):
    form: Form
    about: Schema  # what the branch says of itself: description, default, examples


class Place(NamedTuple):
    choices: list[Choice]  # none: no value can pass
    about: Schema

    @property
    def endless(self) -> bool:
        return any(choice.form.endless for choice in self.choices)

    @property
    def takes_null(self) -> bool:
        return any(choice.form.type == "null" for choice in self.choices)

    @property
    def is_ambiguous(self) -> bool:
        """Whether it is unclear which choice a value took, once its optional fields are padded with null."""
        rivals = [{form for form, _ in self.choices if form.type == name} for name in ("object", "array")]
        return any(len(forms) > 1 and not _are_tagged(forms) and _have_optional(forms) for forms in rivals)


def _are_tagged(forms: set[Form]) -> bool:
    tags = [{name: tag for name in form.required if (tag := _constant(form.fields[name]))} for form in forms]
    return any(len({each[name] for each in tags if name in each}) == len(forms) for name in tags[0])


def _constant(place: Place) -> str | None:
    options = dict(place.choices[0].form.rules).get("enum", []) if len(place.choices) == 1 else []
    return canonical(options[0]) if len(options) == 1 else None


def _have_optional(forms: Iterable[Form]) -> bool:
    pending, seen = list(forms), set(forms)
    for form in pending:
        if form.fields.keys() - form.required:
            return True
        inner = {choice.form for place in form.places for choice in place.choices} - seen
        seen |= inner
        pending += inner
    return False
