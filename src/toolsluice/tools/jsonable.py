"""What Python code returns, as JSON values."""

import datetime
import enum
import math
import os
import sys
from collections.abc import ItemsView, KeysView, Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from typing import Any

from toolsluice.tools.fields import replace_at
from toolsluice.values import Json, number

BINARY_PREFIX = "data:application/octet-stream;base64,"
_DEPTH = 128
_AS_IS = frozenset({bool, type(None)})


class InvalidOutput(Exception):
    """A value is not JSON, or not what the tool declared. The message holds no part of it."""


def to_json(value: object, depth: int = 0, hide: bool = False) -> Json:
    """A copy of `value` with exact numbers. Raises InvalidOutput for what has no JSON form.

    With `hide`, the Secret and Sensitive fields of the models and dataclasses in it are masked.
    """
    if type(value) is str:
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    if type(value) in _AS_IS or (type(value) is int and value.bit_length() < 4096):
        return value
    if depth > _DEPTH:
        raise InvalidOutput(f"The value is nested more than {_DEPTH} levels deep, or contains itself.")
    depth += 1
    if type(value) is dict:
        fields = {_key(key): to_json(item, depth, hide) for key, item in value.items()}
        if len(fields) != len(value):
            raise InvalidOutput("Two keys of a mapping are the same as text.")
        return fields
    if type(value) is list:
        return [to_json(item, depth, hide) for item in value]
    if isinstance(value, (float, Decimal)):
        return _number(value)
    try:
        simpler = _simpler(value)
    except InvalidOutput:
        raise
    except Exception as error:  # the value's own code: a serializer, a property, a lazy collection
        raise InvalidOutput(f"A {type(value).__name__} could not be turned into JSON.") from error
    plain = to_json(simpler, depth, hide)
    if hide and (hasattr(value, "__pydantic_serializer__") or hasattr(value, "__dataclass_fields__")):
        from toolsluice.tools.derivation import hidden_fields

        kind: type = type(value)
        for path in hidden_fields(kind):
            plain = replace_at(plain, path, lambda item: None if item is None else "[hidden]")
    return plain


def _key(key: object) -> str:
    text = to_json(key)
    if isinstance(text, str):
        return text
    if type(text) not in (int, float, Decimal, bool):
        raise InvalidOutput(f"A {type(key).__name__} cannot be the key of a JSON object.")
    return str(text).lower()


def _number(value: float | Decimal) -> Json:
    if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
        raise InvalidOutput("NaN and infinity are not JSON.")
    if isinstance(value, float):
        return float(value)
    if abs(value.adjusted()) > 1000:
        raise InvalidOutput("A number is too large or too small.")
    text = str(value)
    return int(text) if text.lstrip("-").isdigit() else number(text)


def _simpler(value: Any) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int) and type(value) is not int:
        return int(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes(bytes(value))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if "pydantic" in sys.modules and hasattr(type(value), "__pydantic_serializer__"):
        dump = type(value).__pydantic_serializer__.to_python
        return _with_decimals(
            *(dump(value, mode=m, by_alias=True, warnings=False) for m in ("json", "python"))
        )
    return _collection(value)


def _collection(value: Any) -> object:
    if hasattr(type(value), "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping) or (isinstance(value, Sequence) and hasattr(value, "keys")):  # sqlite3.Row
        return dict(value)
    if isinstance(value, Sequence | KeysView | ValuesView | ItemsView):
        return list(value)
    if isinstance(value, Set):
        return sorted(value, key=repr)
    if hasattr(value, "__next__") or hasattr(value, "__await__") or isinstance(value, int):
        raise InvalidOutput(f"A {type(value).__name__} is not a JSON value.")
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)  # UUID, timedelta, URL, IP address, SecretStr


def _bytes(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        import base64

        return BINARY_PREFIX + base64.b64encode(data).decode()


def _with_decimals(written: Json, python: object) -> object:
    """A model's own JSON form, which writes a Decimal as text, with those Decimals put back."""
    if isinstance(written, dict) and isinstance(python, dict):
        return {key: _with_decimals(item, python.get(key)) for key, item in written.items()}
    if isinstance(written, list) and isinstance(python, list | tuple) and len(written) == len(python):
        return list(map(_with_decimals, written, python))
    return python if isinstance(python, Decimal) and written == str(python) else written
