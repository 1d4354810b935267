"""Needs the langchain extra, langchain-openai and OPENAI_API_KEY."""

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from shop import HERE, ME, PROMPT, agrees, cancel_order, find_order, orders

from toolsluice import Gate
from toolsluice.integrations.langchain import GateMiddleware

gate = Gate(policy=HERE / "toolsluice.toml", partial=True)
agent = create_agent(
    "openai:gpt-5",
    [find_order, cancel_order],
    middleware=[GateMiddleware(gate.session(user=ME), by=ME)],
    checkpointer=InMemorySaver(),
)

thread = {"configurable": {"thread_id": "example"}}
state = agent.invoke({"messages": [PROMPT]}, thread, durability="sync")
while pauses := state.get("__interrupt__"):
    answers = {
        one.id: {"type": "approve" if agrees(one.value["description"]) else "reject"} for one in pauses
    }
    state = agent.invoke(Command(resume=answers), thread, durability="sync")
print(state["messages"][-1].text, orders)
