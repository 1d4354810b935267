"""Needs the openai-agents extra and OPENAI_API_KEY."""

from agents import Agent, Runner, function_tool
from shop import HERE, ME, PROMPT, agrees, cancel_order, find_order, orders

from toolsluice import Gate
from toolsluice.approvals.card import card
from toolsluice.integrations.openai_agents import guard, request_of

agent = Agent("assistant", tools=[function_tool(find_order), function_tool(cancel_order)])

gate = Gate(policy=HERE / "toolsluice.toml", partial=True)
guard(agent, gate.session(user=ME), by=ME)

result = Runner.run_sync(agent, PROMPT)
while result.interruptions:
    state = result.to_state()
    for item in state.get_interruptions():
        if agrees(card(request_of(state, item, gate))):
            state.approve(item)
        else:
            state.reject(item)
    result = Runner.run_sync(agent, state)
print(result.final_output, orders)
