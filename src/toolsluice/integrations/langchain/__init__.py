"""LangChain and LangGraph: `create_agent(..., middleware=[GateMiddleware(session)])`."""

from toolsluice.integrations.extras import extra

with extra("langchain"):
    from toolsluice.integrations.langchain.middleware import GateMiddleware

__all__ = ["GateMiddleware"]
