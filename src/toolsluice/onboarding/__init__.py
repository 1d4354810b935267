"""Reads MCP clients' configurations, writes a first policy from them, and points them at the gateway."""
