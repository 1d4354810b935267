"""A small agent loop: call a model, take its calls through the gate, and give it the results."""

from toolsluice.chat.loop import Chat, Reply
from toolsluice.chat.models import AnthropicModel, Model, ModelError, OpenAIModel, open_model

__all__ = ["AnthropicModel", "Chat", "Model", "ModelError", "OpenAIModel", "Reply", "open_model"]
