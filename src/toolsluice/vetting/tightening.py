"""Narrows an input schema. It takes only limits that cannot let a new value through."""

from collections.abc import Mapping
from copy import deepcopy

from toolsluice.errors import Refusal, RegistryError
from toolsluice.tools.dialect import Schema
from toolsluice.tools.validation import Validator
from toolsluice.values import Json, canonical, dumps

_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
KEYWORDS = ("enum", "pattern", *_FLOORS, *_CEILINGS, "required")


def tightened(schema: Schema, limits: Mapping[str, Mapping[str, Json] | bool]) -> Schema:
    """Each limit is for an argument, `a.b` within an object or `a.*` within a list. False forbids it."""
    schema = deepcopy(schema)
    for path, limit in limits.items():
        try:
            _tighten(schema, path.split("."), limit)
        except RegistryError as error:
            raise RegistryError(f'the limit on "{path}": {error}') from None
    return schema


def _tighten(parent: Schema, steps: list[str], limit: Mapping[str, Json] | bool) -> None:
    name = steps[0]
    holder, key = (parent, "items") if name == "*" else (parent.get("properties", {}), name)
    if not isinstance(holder.get(key), dict):
        raise RegistryError(f'the schema has no "{name}" written in that place')
    if steps[1:]:
        return _tighten(holder[key], steps[1:], limit)
    if limit is False:
        if name in parent.get("required", ()):
            raise RegistryError("a required argument cannot be forbidden. Drop the tool instead")
        holder[key] = False
        return None
    if limit is True or not limit or limit.keys() - set(KEYWORDS) or limit.get("required", True) is not True:
        raise RegistryError(f"give false, or an object with: {', '.join(KEYWORDS)} (which can only be true)")
    rules = {keyword: value for keyword, value in limit.items() if keyword != "required"}
    check = Validator({"type": "object", "properties": {"value": rules}})
    holder[key] = field = _narrowed(holder[key], rules)
    is_needed = "required" in limit
    try:
        check.check({"value": field["default"]} if "default" in field else {})
    except Refusal:  # leaving the argument out would be a way round the limit
        del field["default"]
        is_needed = True
    if is_needed and name not in ("*", *parent.get("required", ())):
        parent["required"] = [*parent.get("required", ()), name]
    return None


def _narrowed(field: Schema, rules: Schema) -> Schema:
    for keyword in rules.keys() & field.keys():
        if _is_looser(keyword, rules[keyword], field[keyword]):
            raise RegistryError(f"{keyword} is {dumps(field[keyword])}, and a review cannot loosen it")
    _require_effect(field, rules)
    # Older drafts ignore what stands beside a $ref, and two patterns cannot be compared.
    if "$ref" in field or "pattern" in rules.keys() & field.keys():
        return _both(field, rules)
    return field | rules


def _both(field: Schema, rules: Schema) -> Schema:
    shown: Schema = {keyword: field[keyword] for keyword in ("description", "default") if keyword in field}
    return {**shown, "allOf": [{k: v for k, v in field.items() if k not in shown}], **rules}


def _is_looser(keyword: str, new: Json, old: Json) -> bool:
    if keyword == "enum":
        return not set(map(canonical, new)) <= set(map(canonical, old))
    return keyword != "pattern" and (
        isinstance(old, bool) or (new < old if keyword in _FLOORS else new > old)
    )


def _require_effect(field: Schema, rules: Schema) -> None:
    """JSON Schema passes over a keyword that is for another type, which would leave no limit at all."""
    for keyword in rules.keys() - {"enum"}:
        types = (
            ("array",) if "Items" in keyword else ("number", "integer") if "mum" in keyword else ("string",)
        )
        if isinstance(field.get("type"), str) and field["type"] not in types:
            hint = ' For its items, add ".*" to the name.' * (field["type"] == "array")
            raise RegistryError(f"{keyword} does nothing on a value of type {field['type']}.{hint}")
