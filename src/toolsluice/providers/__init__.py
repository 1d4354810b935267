"""From a provider's response to the messages that answer it. `Session.handle` is the way in."""

from toolsluice.providers.turn import Proposal, Turn

__all__ = ["Proposal", "Turn"]
