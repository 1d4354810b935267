import asyncio

from agents import Agent, RunConfig, RunContextWrapper, Runner, RunState, function_tool

from tests.integrations.model import Call
from tests.integrations.stacks.stack import Ended
from toolsluice.integrations.openai_agents import guard, request_of


class Stack:
    prefix = ""
    names_the_answerer = False

    def __init__(self, desk, session, caller, settings):
        self.session, self._caller = session, caller

        @function_tool
        def look(run: RunContextWrapper[dict], order: str) -> str:
            """Look up an order."""
            return desk.look(order, run.context["caller"])

        @function_tool
        def change(run: RunContextWrapper[dict], order: str, status: str) -> str:
            """Change an order's status."""
            return desk.act(f"{order} {status} for {run.context['caller']}")

        @function_tool
        async def note(count: int) -> str:
            """Note a number."""
            return desk.act(f"note {count}")

        @function_tool
        def wipe() -> str:
            """Wipe everything."""
            return desk.act("wiped")

        helper = Agent("helper", model="stand-in", tools=[look, change, note])
        tools = [look, change, note, wipe, helper.as_tool("consult", "Ask a helper.")]
        self.agent = guard(Agent("front", model="stand-in", tools=tools), session, **settings)

    def consulting(self, prompt):
        return Call("consulting", "consult", {"input": prompt})

    def run(self, prompt):
        return asyncio.run(self._run(prompt, context={"caller": self._caller}))

    def resume(self, saved, answer):
        async def resume():
            state = await RunState.from_string(self.agent, saved)
            for item in state.get_interruptions():
                if answer == "approve":
                    state.approve(item)
                elif answer == "reject":
                    state.reject(item, rejection_message="Not today.")
            return await self._run(state)

        return asyncio.run(resume())

    async def _run(self, given, **more):
        config = RunConfig(tool_not_found_behavior="return_error_to_model")
        result = await Runner.run(self.agent, given, run_config=config, **more)
        if not result.interruptions:
            return Ended()
        state = result.to_state()
        return Ended(request_of(state, result.interruptions[0], self.session.gate).id, state.to_string())
