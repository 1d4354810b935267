import asyncio

from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    PermissionResultAllow,
    PermissionResultDeny,
    ResultMessage,
    create_sdk_mcp_server,
    query,
    tool,
)

from tests.integrations.model import Call
from tests.integrations.stacks.stack import Ended
from toolsluice.integrations.claude_agent_sdk import guard, request_of


def said(text):
    return {"content": [{"type": "text", "text": text}]}


async def nothing():
    for message in ():
        yield message


async def finish(prompt, options):
    messages = [message async for message in query(prompt=prompt, options=options)]
    return next(message for message in reversed(messages) if isinstance(message, ResultMessage))


class Stack:
    prefix = "mcp__desk__"
    names_the_answerer = False

    def __init__(self, desk, session, caller, settings):
        self.session, self._settings = session, settings

        @tool("look", "Look up an order.", {"order": str})
        async def look(arguments):
            return said(desk.look(arguments["order"], caller))

        @tool("change", "Change an order's status.", {"order": str, "status": str})
        async def change(arguments):
            return said(desk.act(f"{arguments['order']} {arguments['status']} for {caller}"))

        @tool("note", "Note a number.", {"count": int})
        async def note(arguments):
            return said(desk.act(f"note {arguments['count']}"))

        @tool("wipe", "Wipe everything.", {})
        async def wipe(_):
            return said(desk.act("wiped"))

        @tool("consult", "Unused: the host starts sub-agents with a tool of its own.", {})
        async def consult(_):
            return said("Use Agent.")

        self._options = {
            "mcp_servers": {"desk": create_sdk_mcp_server("desk", tools=[look, change, note, wipe, consult])},
            "agents": {"helper": AgentDefinition("Helps.", "Help.")},
            "cwd": desk.folder,
            "setting_sources": [],
        }

    def consulting(self, prompt):
        task = {
            "description": "Help",
            "prompt": prompt,
            "subagent_type": "helper",
            "run_in_background": False,
        }
        return Call("consulting", "Agent", task)

    def run(self, prompt):
        return self._run(prompt)

    def resume(self, saved, answer):
        conversation, shown = saved.split()

        async def can_use_tool(name, arguments, about):
            if about.request.id != shown:
                return None  # the person has yet to see this one
            return (
                PermissionResultAllow() if answer == "approve" else PermissionResultDeny(message="Not today.")
            )

        return self._run(
            nothing(), resume=conversation, fork_session=True, can_use_tool=answer and can_use_tool
        )

    def _run(self, prompt, **more):
        options = guard(ClaudeAgentOptions(**self._options, **more), self.session, **self._settings)
        result = asyncio.run(finish(prompt, options))
        request = request_of(result, self.session)
        return Ended(request.id, f"{result.session_id} {request.id}") if request else Ended()
