"""`Injected[T]`: a parameter that the application fills in. The model neither sees it nor can set it."""

from typing import Annotated, NoReturn, TypeAlias, TypeVar

from toolsluice.errors import RegistryError


class InjectedMark:
    """What `Injected` leaves in an annotation."""

    @staticmethod
    def __get_pydantic_json_schema__(core_schema: object, handler: object) -> NoReturn:
        # Reached only inside a model or a container, where the model would be the one to fill it in.
        raise RegistryError("Injected must wrap a whole parameter, not a field or an item inside one")


T = TypeVar("T")
Injected: TypeAlias = Annotated[T, InjectedMark]
