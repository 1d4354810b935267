"""The inbox in a browser, its JSON API, and webhooks."""

from toolsluice.web.app import inbox_app
from toolsluice.web.webhooks import start_webhooks

__all__ = ["inbox_app", "start_webhooks"]
