"""openai-agents: `guard(agent, session)`."""

from toolsluice.integrations.extras import extra

with extra("openai-agents"):
    from toolsluice.integrations.openai_agents.agents import guard
    from toolsluice.integrations.openai_agents.pauses import request_of

__all__ = ["guard", "request_of"]
