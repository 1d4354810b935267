"""A gate between a language model and its tools."""

from toolsluice.approvals.request import Answer, GrantTerms, Label, Request
from toolsluice.approvals.terminal import TerminalPrompt
from toolsluice.errors import (
    ApprovalError,
    GateError,
    PolicyError,
    RegistryError,
    SessionError,
    StoreError,
    ToolError,
)
from toolsluice.gate import Gate
from toolsluice.policy.decision import Decision
from toolsluice.result import Result
from toolsluice.scope import Execution
from toolsluice.session import Session
from toolsluice.tools.function import tool
from toolsluice.tools.injected import Injected
from toolsluice.tools.tool import Tool
from toolsluice.user import User

__all__ = [
    "Answer",
    "ApprovalError",
    "Decision",
    "Execution",
    "Gate",
    "GateError",
    "GrantTerms",
    "Injected",
    "Label",
    "PolicyError",
    "RegistryError",
    "Request",
    "Result",
    "Session",
    "SessionError",
    "StoreError",
    "TerminalPrompt",
    "Tool",
    "ToolError",
    "User",
    "tool",
]
