"""With many tools, a framework shows the model those that fit what the user has just said."""

import pytest

from tests.integrations.model import Call
from tests.integrations.stacks.stack import NAMES, Ended, stack
from tests.routing.catalogues import fillers

PROMPT = "Change the status of my order"

pytestmark = pytest.mark.parametrize("name", [name for name in NAMES if name != "claude_agent_sdk"])


@pytest.fixture
def crowded(name, desk):
    def start():
        (desk.folder / "toolsluice.toml").write_text('[agents.front]\ntools = ["*"]')
        agent = stack(name, desk)
        for tool in fillers(200):
            agent.session.gate.register(tool)
        return agent

    return start


def test_the_list_follows_the_user(crowded, model):
    model.scripts |= {"Greet Mei": [], "Read sensor_77": [[Call("c", "sensor_77", {})]]}
    agent = crowded()
    agent.run("Greet Mei")
    agent.run("Read sensor_77")
    # In openai-agents `consult` is an agent, and those are always shown.
    assert all(3 <= len(set(asked.tools) - {"consult"}) <= 10 for asked in model.asked)
    assert "greet" in model.asked[0].tools
    assert not {"sensor_77", "wipe"} & set(model.asked[0].tools)
    assert "sensor_77" in model.asked[1].tools
    assert "done" in model.last("Read sensor_77").results[0]


def test_a_paused_call_goes_on_after_a_restart(crowded, model, desk):
    model.scripts[PROMPT] = [[Call("c", "change", {"order": "SO1", "status": "cancelled"})]]
    paused = crowded().run(PROMPT)
    assert crowded().resume(paused.saved, "approve") == Ended()
    assert desk.effects == ["SO1 cancelled for mei"]
    assert all("change" in asked.tools and len(asked.tools) <= 10 for asked in model.asked)
