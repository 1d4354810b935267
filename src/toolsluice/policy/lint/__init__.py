"""Advice on a policy that loads: its dead, shadowed and too-broad rules."""

from toolsluice.policy.lint.rules import Advice, lint

__all__ = ["Advice", "lint"]
