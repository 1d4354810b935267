"""Tries a policy on calls, imagined or recorded, and learns from the log. Nothing here runs a tool."""
