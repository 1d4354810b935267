"""Signed webhooks for requests and their answers, sent from the audit log."""

from toolsluice.web.webhooks.delivery import Webhooks, start_webhooks

__all__ = ["Webhooks", "start_webhooks"]
