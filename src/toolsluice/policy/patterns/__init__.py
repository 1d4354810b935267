"""The patterns under a rule's effect key, compiled once and pure from then on."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from toolsluice.effects.effect import Effect

EffectKey: TypeAlias = Literal["run", "read", "write", "host", "recipient"]


class Patterns(Protocol):
    def matches(self, effect: Effect) -> bool:
        """Whether any of the patterns covers this effect, which is of their key's kind."""

    def names(self, effect: Effect) -> bool:
        """Whether one names this guarded thing in particular, rather than by a broad wildcard."""


class Excepting(NamedTuple):
    """Patterns less a rule's `except`. Where the one is matched generously, the other is matched exactly."""

    patterns: Patterns
    exceptions: Patterns
    generous: bool

    def matches(self, effect: Effect) -> bool:
        if effect.recursive and not self.generous:  # the folder may hold an exception
            return False
        return self.patterns.matches(effect) and not self.exceptions.matches(effect)

    def names(self, effect: Effect) -> bool:
        return self.patterns.names(effect)


def compile_patterns(
    key: EffectKey, patterns: Sequence[str], *, generous: bool, workspace: str, home: str
) -> Patterns:
    """`generous` is for deny and ask rules. Raises ValueError, with the cause, for a bad pattern."""
    if key == "run":
        from toolsluice.policy.patterns.commands import CommandPatterns

        return CommandPatterns(patterns, generous=generous, home=home)
    if key == "host":
        from toolsluice.policy.patterns.hosts import HostPatterns

        return HostPatterns(patterns, generous=generous)
    if key == "recipient":
        from toolsluice.policy.patterns.recipients import RecipientPatterns

        return RecipientPatterns(patterns, generous=generous)
    from toolsluice.policy.patterns.paths import PathPatterns

    return PathPatterns(patterns, generous=generous, workspace=workspace, home=home)
