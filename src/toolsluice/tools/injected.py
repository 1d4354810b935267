"""`Injected[T]`: a parameter that the application fills in. The model neither sees it nor can set it."""

from typing import Annotated, TypeAlias, TypeVar


class InjectedMark:
    """What `Injected` leaves in an annotation."""


T = TypeVar("T")
Injected: TypeAlias = Annotated[T, InjectedMark]
