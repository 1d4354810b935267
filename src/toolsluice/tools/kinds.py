"""Annotated types that tell the gate what an argument means."""

import datetime
from decimal import Decimal
from typing import Annotated, Any, TypeAlias, TypeVar

from toolsluice.tools.profile import Kind

KIND_KEYWORD = "x-toolsluice-kind"


class KindMark:
    """Marks a field in pydantic's schema, so that a kind is found wherever pydantic finds a field."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def __get_pydantic_json_schema__(self, core_schema: object, handler: Any) -> dict[str, Any]:
        schema = handler(core_schema)
        return {**schema, KIND_KEYWORD: [*schema.get(KIND_KEYWORD, ()), self.kind]}


T = TypeVar("T")

Shell: TypeAlias = Annotated[str, KindMark("shell")]
ReadPath: TypeAlias = Annotated[str, KindMark("read_path")]
WritePath: TypeAlias = Annotated[str, KindMark("write_path")]
Url: TypeAlias = Annotated[str, KindMark("url")]
Recipient: TypeAlias = Annotated[str, KindMark("recipient")]
Amount: TypeAlias = Annotated[Decimal, KindMark("amount")]
Date: TypeAlias = Annotated[datetime.date, KindMark("date")]
Sql: TypeAlias = Annotated[str, KindMark("sql")]
Secret: TypeAlias = Annotated[str, KindMark("secret")]
Sensitive: TypeAlias = Annotated[T, KindMark("sensitive")]

# `Annotated[str, Secret]` must mean what `Secret` means: pydantic would pass over it in silence.
_ALIASES: tuple[Any, ...] = (Shell, ReadPath, WritePath, Url, Recipient, Amount, Date, Sql, Secret, Sensitive)
for _alias in _ALIASES:
    _alias.__get_pydantic_json_schema__ = _alias.__metadata__[0].__get_pydantic_json_schema__
