import asyncio
import json

from pydantic import TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests, ModelMessagesTypeAdapter, RunContext, ToolDenied

from tests.integrations.model import Call
from tests.integrations.stacks.stack import Ended
from toolsluice.integrations.pydantic_ai import Gated, from_inbox

MODEL = "openai-chat:stand-in"
REQUESTS = TypeAdapter(DeferredToolRequests)


class Stack:
    prefix = ""
    names_the_answerer = True

    def __init__(self, desk, session, caller, settings):
        self.session, self._caller = session, caller

        def look(run: RunContext[str], order: str) -> str:
            """Look up an order."""
            return desk.look(order, run.deps)

        def change(run: RunContext[str], order: str, status: str) -> str:
            """Change an order's status."""
            return desk.act(f"{order} {status} for {run.deps}")

        async def note(count: int) -> str:
            """Note a number."""
            return desk.act(f"note {count}")

        def wipe() -> str:
            """Wipe everything."""
            return desk.act("wiped")

        async def consult(run: RunContext[str], question: str) -> str:
            """Ask a helper."""
            return (await helper.run(question, deps=run.deps)).output

        helper = Agent(MODEL, name="helper", tools=[look, change, note], capabilities=[Gated()])
        self.agent = Agent(
            MODEL,
            tools=[look, change, note, wipe, consult],
            retries=3,
            capabilities=[Gated(session, **settings)],
            output_type=[str, DeferredToolRequests],
        )

    def consulting(self, prompt):
        return Call("consulting", "consult", {"question": prompt})

    def run(self, prompt):
        return self._run(prompt)

    def resume(self, saved, answer):
        history, requests = json.loads(saved)
        requests = REQUESTS.validate_json(requests)
        results = from_inbox(requests)
        if answer:
            ids = [call.tool_call_id for call in requests.approvals]
            said = True if answer == "approve" else ToolDenied("Not today.")
            results = requests.build_results(
                approvals=dict.fromkeys(ids, said), answered_by=dict.fromkeys(ids, "lin")
            )
        return self._run(
            message_history=ModelMessagesTypeAdapter.validate_json(history), deferred_tool_results=results
        )

    def _run(self, *prompt, **more):
        result = asyncio.run(self.agent.run(*prompt, deps=self._caller, **more))
        if isinstance(result.output, str):
            return Ended()
        request = result.output.metadata[result.output.approvals[0].tool_call_id]["toolsluice"]
        saved = [result.all_messages_json().decode(), REQUESTS.dump_json(result.output).decode()]
        return Ended(request["id"], json.dumps(saved))
