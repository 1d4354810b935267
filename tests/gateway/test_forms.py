"""A request that one person can answer is put to the client's user, once."""

import asyncio
import json

import pytest
from mcp import MCPError
from mcp.types import ElicitResult, InputRequiredResult

from tests.gateway.place import approval_id, eventually, server, text
from toolsluice.hooks.claude_code import respond

pytestmark = pytest.mark.anyio

YES = ElicitResult(action="accept", content={"approve": True})
RULES = """
[tools.look]
risk = "medium"
[tools.send]
tags = "payment"
[[rules]]
decision = "ask"
tool = "send"
[[rules]]
decision = "ask"
tool = "act"
when = "has(args.two)"
approvers = 2
[[rules]]
decision = "ask"
tool = "act"
when = "has(args.boss)"
approver_role = "boss"
"""


class Person:
    def __init__(self):
        self.forms, self.answer = [], YES

    async def __call__(self, context, params):
        self.forms.append(params)
        return self.answer


async def test_only_a_plain_yes_runs_a_call_and_only_one_approvers_request_gets_a_form(place, mode):
    place.write(server("a"), RULES)
    person = Person()
    async with place.client(mode=mode, elicitation_callback=person) as client:
        for _ in range(2):
            assert "done" in text(await client.call_tool("act", {"note": "one\u202e"}))
        assert (len(person.forms), len(place.calls("a"))) == (2, 2)
        assert 'note: "one' in person.forms[0].message
        assert "\u202e" not in person.forms[0].message

        answers = [
            (ElicitResult(action="decline"), "A person denied"),
            (ElicitResult(action="accept", content={"approve": False, "reason": "too late"}), "too late"),
            (ElicitResult(action="cancel"), "waiting for a person"),
            (ElicitResult(action="accept", content={}), "waiting for a person"),
            (ElicitResult(action="accept", content={"approve": "true"}), "waiting for a person"),
        ]
        for person.answer, words in answers:
            assert words in text(await client.call_tool("act", {}))

        person.answer = YES
        for tool, arguments in (("act", {"two": 1}), ("act", {"boss": 1}), ("send", {})):
            assert approval_id(await client.call_tool(tool, arguments))
        assert (len(person.forms), len(place.calls("a"))) == (7, 2)

        person.answer = ElicitResult(action="accept", content={"approve": True, "always": True})
        for tool, number in (("look", 1), ("look", 2), ("act", 1), ("act", 2)):
            assert "done" in text(await client.call_tool(tool, {"number": number}))
        assert len(person.forms) == 10  # only the medium-risk tool can be granted


async def test_a_forms_state_is_for_one_call_and_is_spent_once(place):
    place.write(server("a"))
    async with place.client(mode="2026-07-28", elicitation_callback=Person()) as client:

        async def call(arguments, state=None):
            answers = state and {"approval": YES}
            more = {"input_responses": answers, "request_state": state, "allow_input_required": True}
            return await client.session.call_tool("act", arguments, **more)

        state = (await call({"size": 1})).request_state
        with pytest.raises(MCPError, match="requestState"):
            await call({"size": 1}, state[:20] + "AB"[state[20] == "A"] + state[21:])
        assert isinstance(await call({"size": 9}, state), InputRequiredResult)
        assert place.calls("a") == []
        assert "done" in text(await call({"size": 1}, state))
        assert isinstance(await call({"size": 1}, state), InputRequiredResult)

        state = (await call({"size": 2})).request_state
        place.write(server("a"), "[gateway]\nelicitation = false")
        assert approval_id(await call({"size": 2}, state))
    assert len(place.calls("a")) == 1


async def test_a_wait_for_a_form_ends_in_time_and_a_late_yes_serves_the_retry(place):
    place.write(server("a"))
    back = asyncio.Event()

    async def away(context, params):
        await back.wait()
        return YES

    async with place.client("--wait", "1", mode="legacy", elicitation_callback=away) as client:
        id = approval_id(await client.call_tool("act", {}))
        back.set()
        with place.gate() as gate:
            await asyncio.to_thread(eventually, lambda: gate.approvals.get(id).state == "approved")
        assert place.calls("a") == []
        assert (await client.call_tool("act", {})).is_error is False


async def test_what_the_hook_has_asked_about_is_not_asked_again(place):
    rules = '[[rules]]\ndecision = "ask"\ntool = "mcp__gate__act"\nwhen = "has(args.size)"'
    place.write('preset = "coding"', server("a"), rules)

    def hook(id, arguments):
        event = {"hook_event_name": "PreToolUse", "tool_name": "mcp__gate__act", "tool_use_id": id}
        with place.gate() as gate:
            return json.dumps(respond(gate.session(id="chat"), gate, event | {"tool_input": arguments}))

    assert '"ask"' in hook("asked", {"size": 1.5})
    assert hook("left to the host", {}) == "null"
    cases = [
        ("another", {"size": 1.5}, False),
        ("asked", {"size": 9}, False),
        ("left to the host", {}, False),
        ("asked", {"size": 1.5}, True),
        ("asked", {"size": 1.5}, False),
    ]
    async with place.client() as client:
        for id, arguments, runs in cases:
            result = await client.call_tool("act", arguments, meta={"claudecode/toolUseId": id})
            assert result.is_error != runs
    assert len(place.calls("a")) == 1
