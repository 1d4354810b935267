"""claude-agent-sdk: `query(prompt=..., options=guard(options, session))`."""

from toolsluice.integrations.extras import extra

with extra("claude-agent-sdk"):
    from toolsluice.integrations.claude_agent_sdk.asking import RequestContext
    from toolsluice.integrations.claude_agent_sdk.options import guard, request_of

__all__ = ["RequestContext", "guard", "request_of"]
