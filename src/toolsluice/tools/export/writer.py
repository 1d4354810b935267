"""Writes an outline in one provider's subset of JSON Schema."""

import re
from collections import Counter

from toolsluice.tools.dialect import Schema
from toolsluice.tools.export import wording
from toolsluice.tools.export.forms import Choice, Form, Place
from toolsluice.tools.export.outline import Outline
from toolsluice.tools.export.subsets import Subset, is_literal
from toolsluice.values import Json, dumps

_SHORT_ENUM = 20
_NULL = Choice(Form("null", endless=False), {})
_Path = tuple[str, ...]  # one step for each level; "[]" for an item and "*" for a map's value


class NotStrict(Exception):
    """Says why a tool does not fit a strict subset."""


class Writer:
    """Raises NotStrict, but only for a strict subset."""

    def __init__(self, outline: Outline, subset: Subset) -> None:
        self.spent = Counter({"strict tools": 1})
        self._subset = subset
        self._names: dict[Form, str] = {}
        self._definitions: dict[str, Schema] = {}
        self.schema = self._form(outline.root, ())
        self.unlisted = [n for n in self.schema["properties"] if not re.fullmatch(subset.argument_name, n)]
        # Some providers show the model no description at the root, so these words go to the tool's own.
        self.words = wording.joined(
            [*wording.annotations(outline.about), self.schema.pop("description", ""), *self._unlist()]
        )
        if self._definitions:
            self.schema["$defs"] = self._definitions

    def _unlist(self) -> list[str]:
        """Arguments whose names the provider refuses are described instead, and keep their names."""
        sentences = []
        for name in self.unlisted:
            self._refuse((name,), "has a name that the provider does not take")
            need = "required" if name in self.schema["required"] else "optional"
            field = self.schema["properties"].pop(name)
            sentences.append(f"Also takes the {need} argument {dumps(name)}, spelt just so: {dumps(field)}.")
            self.schema["required"] = [other for other in self.schema["required"] if other != name]
            self.schema["additionalProperties"] = True
        return sentences

    def _place(self, place: Place, path: _Path, *remarks: str) -> Schema:
        if self._subset.all_required and place.is_ambiguous:
            self._refuse(path, "is a union of objects with optional fields, and no constant tells them apart")
        written = [
            _described(self._shared(form, path), wording.annotations(about)) for form, about in place.choices
        ]
        distinct = list({dumps(schema): schema for schema in written}.values()) if written[1:] else written
        if len(distinct) > 1:
            self._spend("unions", 1)
        schema = {"anyOf": distinct} if len(distinct) > 1 else distinct[0]
        return _described(schema, wording.annotations(place.about), *remarks)

    def _shared(self, form: Form, path: _Path) -> Schema:
        """The form itself where that is possible, since models read it better than a reference."""
        if form.endless and not self._subset.references:
            self._refuse(path, "is recursive")
        large = form.places or any(k == "enum" and len(v) > _SHORT_ENUM for k, v in form.rules)
        if not (form.uses > 1 and large and self._subset.references):
            return self._form(form, path)
        if form not in self._names:
            self._names[form] = name = f"type{len(self._names) + 1}"
            self._spend("characters of names and values", len(name))
            self._definitions[name] = self._form(form, path)
        return {"$ref": f"#/$defs/{self._names[form]}"}

    def _form(self, form: Form, path: _Path) -> Schema:
        if form.type == "any":
            self._refuse(path, "takes any type")
        if form.type in ("object", "array") and len(path) >= self._subset.most("levels"):
            self._refuse(path, f"is more than {self._subset.most('levels')} levels deep")
        schema: Schema = {} if form.type == "any" else {"type": form.type}
        sentences = []
        for keyword, value in form.rules:
            at_root = not path and keyword == "enum"
            if self._subset.takes(keyword, value) and schema.get(keyword, value) == value and not at_root:
                schema[keyword] = value
            else:
                sentences.append(wording.rule(keyword, value))
        self._spend_enum(schema.get("enum", []))
        if form.type == "object":
            schema |= self._object(form, path)
        elif form.rest:
            schema["items"] = self._place(form.rest, (*path, "[]"))
        return _described(schema, [*sentences, *map(wording.condition, form.conditions)])

    def _object(self, form: Form, path: _Path) -> Schema:
        if form.rest:
            self._refuse(path, "takes fields of any name")
        if form.varies and self._subset.all_required:
            self._refuse(path, "has fields that depend on each other")
        self._spend("fields", len(form.fields))
        self._spend("characters of names and values", sum(map(len, form.fields)))
        properties, required = {}, []
        for name, place in form.fields.items():
            here, remark, needed = (*path, name), "", name in form.required
            if self._subset.all_required:
                if not is_literal(name):
                    self._refuse(here, "has a name that the provider does not take")
                if not needed:
                    place, remark = self._omissible(place, here)
                needed = True
            elif needed and place.endless and not self._subset.required_cycles:
                needed, remark = False, "Required."
            properties[name] = self._place(place, here, remark)
            required += [name] * needed
        self._spend("optional fields", len(properties) - len(required))
        rest = (self._place(form.rest, (*path, "*")) or True) if form.rest else False
        return {"properties": properties, "required": required, "additionalProperties": rest}

    def _omissible(self, place: Place, path: _Path) -> tuple[Place, str]:
        """An optional field, for a model that must send every field."""
        if not place.takes_null:
            return place._replace(choices=[*place.choices, _NULL]), ""
        # The gate passes this null on. In a patch it would clear a field that the model meant to leave alone,
        # so only an argument's own default is trusted to mean the same as leaving it out.
        if len(path) > 1 or "default" not in place.about:
            self._refuse(path, "is optional and takes null, so the model could not leave it out")
        if place.about["default"] is None:
            return place, ""
        return place, "To get the default, send it: null is a different value."

    def _spend_enum(self, options: list[Json]) -> None:
        characters = sum(len(str(option)) for option in options)
        self._spend("enum values", len(options))
        self._spend("characters of names and values", characters)
        if len(options) > 250:
            self._spend("characters in an enum of over 250 values", characters)

    def _spend(self, what: str, amount: int) -> None:
        self.spent[what] += amount
        if self.spent[what] > self._subset.most(what):
            raise NotStrict(f"it has more than {self._subset.most(what):,} {what}")

    def _refuse(self, path: _Path, why: str) -> None:
        if self._subset.strict:
            where = ".".join(path).replace(".[]", "[]")
            raise NotStrict(f"{dumps(where) if path else 'it'} {why}")


def _described(schema: Schema, before: list[str], *after: str) -> Schema:
    if not (text := wording.joined([*before, schema.get("description", ""), *after])):
        return schema
    # Nothing may stand beside a reference.
    return {**({"anyOf": [schema]} if "$ref" in schema else schema), "description": text}
