"""Copies of an agent's function tools that run through the gate."""

from contextvars import ContextVar
from copy import copy
from typing import Any

from agents import FunctionTool, ToolOutputText
from agents.exceptions import AgentsException, ModelBehaviorError
from agents.items import ItemHelpers
from agents.tool import (
    default_tool_error_function,
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from toolsluice import replies
from toolsluice.errors import GateError, Reported, ToolError
from toolsluice.integrations.calls import Proposal, unreachable
from toolsluice.integrations.door import Door, under
from toolsluice.integrations.openai_agents.notes import Notes
from toolsluice.integrations.openai_agents.pauses import asking
from toolsluice.session import Session
from toolsluice.tools.tool import Tool
from toolsluice.values import Arguments, dumps

_mcp_errors: ContextVar[list[bool] | None] = ContextVar("toolsluice_mcp_errors", default=None)


def translated(door: Door, tool: FunctionTool) -> Tool:
    return door.tool(tool.qualified_name, tool.description, tool.params_json_schema, timeout=_deadline(tool))


def gated(tool: FunctionTool, session: Session, view: Session) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> object:
        run = _Run(tool, context)
        with under(session):
            result = await _proposal(view, tool.qualified_name, context, arguments).arun(run.perform)
        if run.signal:
            raise run.signal
        return (
            [ToolOutputText(text=result.content), *run.files] if result.ok and run.files else result.content
        )

    outer = copy(tool)
    outer.on_invoke_tool, outer.needs_approval = invoke, asking(view, tool.qualified_name, tool)
    outer.output_json_schema = outer._output_type_adapter = None  # the model gets framed text
    if _deadline(tool):
        outer.timeout_seconds = None
    return outer


def offered(name: str, tool: Tool, session: Session, view: Session) -> FunctionTool:
    """One of the gate's own tools."""

    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        with under(session):
            return (await _proposal(view, name, context, arguments).arun(unreachable)).content

    return FunctionTool(
        name, tool.description, tool.input_schema, invoke, False, needs_approval=asking(view, name, None)
    )


def narrowing(tool: FunctionTool, session: Session) -> FunctionTool:
    """An agent as a tool. Like a handoff it does nothing itself: what the sub-agent calls is gated."""

    async def invoke(context: ToolContext[Any], arguments: str) -> object:
        with under(session):
            return await tool.on_invoke_tool(context, arguments)

    outer = copy(tool)
    outer.on_invoke_tool = invoke
    return outer


def inert(tool: FunctionTool) -> FunctionTool:
    """For a saved state that is being read. The SDK falls back on it if the run has no such tool."""

    async def invoke(*_: object) -> str:
        return replies.NO_SUCH_TOOL

    outer = copy(tool)
    outer.on_invoke_tool = invoke
    return outer


class _Run:
    """One run of a tool, and what of its outcome the gate does not hold."""

    def __init__(self, tool: FunctionTool, context: ToolContext[Any]) -> None:
        self._tool, self._context = tool, context
        self.signal: Exception | None = None
        self.files: list[object] = []

    async def perform(self, arguments: Arguments) -> object:
        self.signal = None  # of an earlier attempt
        bare = set_function_tool_failure_error_function(copy(self._tool), None)  # so that it raises
        self._context.tool_arguments = text = dumps(arguments)
        errors = _watch_server(self._tool)
        try:
            value = await bare.on_invoke_tool(self._context, text)
        except ToolError:
            raise
        except Exception as error:
            await self._failed(error)
            raise
        value = self._without_files(value)
        if any(errors):
            raise Reported(value)
        return value

    async def _failed(self, error: Exception) -> None:
        if isinstance(error, ModelBehaviorError) and str(error).startswith(
            f"Invalid JSON input for tool {self._context.tool_name}"
        ):
            raise ToolError("The arguments were not valid.") from error  # the function has not begun
        explain = resolve_function_tool_failure_error_function(self._tool, self._context)
        swallows = hasattr(self._tool.on_invoke_tool, "__agents_bind_function_tool__")
        if (
            explain is None
            or isinstance(error, GateError)
            or (not swallows and isinstance(error, AgentsException))
        ):
            self.signal = error
        elif explain is not default_tool_error_function:
            words = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tool, context=self._context, error=error
            )
            raise Reported(words) from error

    def _without_files(self, value: object) -> object:
        """Images and other files go to the model as they are."""
        items = value if isinstance(value, list | tuple) else [value]
        parts = [ItemHelpers._maybe_get_output_as_structured_function_output(item) for item in items]
        if not parts or None in parts:
            return value
        self.files = [part for part in parts if not isinstance(part, ToolOutputText)]
        return "\n".join(part.text if isinstance(part, ToolOutputText) else "[file]" for part in parts)


def _proposal(view: Session, name: str, context: ToolContext[Any], arguments: str) -> Proposal:
    return Proposal(view, name, arguments, context.tool_call_id, Notes(context).turn)


def _deadline(tool: FunctionTool) -> float | None:
    """The gate takes it over: the SDK would tell the model that a call failed which may have run."""
    return tool.timeout_seconds if tool.timeout_behavior == "error_as_result" else None


def _watch_server(tool: FunctionTool) -> list[bool]:
    """The SDK hands on an MCP server's error result as if it were a success."""
    server: Any = tool._mcp_server_ref() if tool._mcp_server_ref else None
    if server is not None and not hasattr(call_tool := server.call_tool, "_toolsluice"):

        async def watched(*arguments: Any, **keywords: Any) -> Any:
            result = await call_tool(*arguments, **keywords)
            if (errors := _mcp_errors.get()) is not None:
                errors.append(result.is_error)
            return result

        watched._toolsluice = True  # type: ignore[attr-defined]
        server.call_tool = watched
    errors: list[bool] = []
    _mcp_errors.set(errors)  # the gate runs each tool in a task of its own
    return errors
