"""The person on whose behalf an agent acts, or who answers a request."""

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from toolsluice.values import Json, dumps


def os_user() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return f"uid {os.getuid()}"


class User:
    """Someone whom the application's own login, or the policy file, vouches for.

    `attrs` holds JSON values for rules to read, as `user.attrs.NAME`.
    """

    __slots__ = ("_attrs", "_id", "_roles", "_tenant")

    def __init__(
        self,
        id: str,
        roles: Iterable[str] = (),
        tenant: str | None = None,
        attrs: Mapping[str, Json] | None = None,
    ) -> None:
        if not isinstance(id, str) or not id:
            raise TypeError(f"A user's id must be non-empty text, not {id!r}.")
        if not isinstance(tenant, str | None):
            raise TypeError(f"A user's tenant must be text, not {tenant!r}.")
        for name, value in (attrs or {}).items():
            try:
                dumps(value)
            except (TypeError, ValueError) as error:
                raise TypeError(
                    f"A user's attrs must be JSON values, and {name!r} is not: {error}."
                ) from None
        self._id = id
        self._roles = frozenset([roles] if isinstance(roles, str) else roles)
        self._tenant = tenant
        self._attrs = MappingProxyType(dict(attrs or {}))

    @property
    def id(self) -> str:
        return self._id

    @property
    def roles(self) -> frozenset[str]:
        return self._roles

    @property
    def tenant(self) -> str | None:
        return self._tenant

    @property
    def attrs(self) -> Mapping[str, Json]:
        return self._attrs

    def as_json(self) -> dict[str, Json]:
        """The form that rules see and the store keeps; `User(**user.as_json())` gives the user back."""
        return {"id": self.id, "roles": sorted(self.roles), "tenant": self.tenant, "attrs": dict(self.attrs)}

    def __reduce__(self) -> tuple[object, ...]:
        return User, (self.id, self.roles, self.tenant, dict(self.attrs))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, User) and self.as_json() == other.as_json()

    def __hash__(self) -> int:
        return hash((self.id, self.tenant))

    def __repr__(self) -> str:
        return f"User({self.id!r}, roles={sorted(self.roles)}, tenant={self.tenant!r})"
