"""pydantic-ai: `Agent(..., capabilities=[Gated(session)], output_type=[str, DeferredToolRequests])`."""

from toolsluice.integrations.extras import extra

with extra("pydantic-ai"):
    from toolsluice.integrations.pydantic_ai.capability import Gated
    from toolsluice.integrations.pydantic_ai.pauses import from_inbox

__all__ = ["Gated", "from_inbox"]
