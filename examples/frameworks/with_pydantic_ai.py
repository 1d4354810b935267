"""Needs the pydantic-ai and openai extras, and OPENAI_API_KEY."""

from pydantic_ai import Agent, DeferredToolRequests
from shop import HERE, ME, PROMPT, agrees, cancel_order, find_order, orders

from toolsluice import Gate
from toolsluice.approvals.card import card
from toolsluice.integrations.pydantic_ai import Gated

gate = Gate(policy=HERE / "toolsluice.toml", partial=True)
agent = Agent(
    "openai:gpt-5",
    tools=[find_order, cancel_order],
    capabilities=[Gated(gate.session(user=ME), by=ME)],
    output_type=[str, DeferredToolRequests],
)

result = agent.run_sync(PROMPT)
while isinstance(requests := result.output, DeferredToolRequests):
    shown = {id: gate.approvals.get(about["toolsluice"]["id"]) for id, about in requests.metadata.items()}
    results = requests.build_results(approvals={id: agrees(card(request)) for id, request in shown.items()})
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=results)
print(result.output, orders)
