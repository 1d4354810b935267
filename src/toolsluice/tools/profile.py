"""What the policy needs to know about a tool."""

from typing import Literal, NamedTuple, TypeAlias, get_args

Behavior: TypeAlias = Literal["read_only", "idempotent", "mutation"]
Risk: TypeAlias = Literal["low", "medium", "high", "critical"]
Kind: TypeAlias = Literal[
    "shell", "read_path", "write_path", "url", "recipient", "amount", "date", "sql", "secret", "sensitive"
]

BEHAVIORS: tuple[Behavior, ...] = get_args(Behavior)  # mildest first
RISKS: tuple[Risk, ...] = get_args(Risk)  # mildest first
KINDS: tuple[Kind, ...] = get_args(Kind)

CRITICAL_TAGS = frozenset({"delete", "payment", "production", "permissions"})


class Profile(NamedTuple):
    name: str
    behavior: Behavior = "mutation"
    declared_risk: Risk | None = None
    tags: frozenset[str] = frozenset()  # lower case
    has_preview: bool = False
    effects_only: bool = False  # a shell, file or fetch tool: judged by its effects alone
    hosted: bool = False  # a host runs it, and the gate cannot

    @property
    def read_only(self) -> bool:
        return self.behavior == "read_only"

    @property
    def risk(self) -> Risk:
        if self.declared_risk:
            return self.declared_risk
        if self.tags & CRITICAL_TAGS:
            return "critical"
        return "low" if self.read_only else "high"
