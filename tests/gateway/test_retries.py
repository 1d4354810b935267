"""What a client hears when it makes the same call again."""

import asyncio
import json
import shlex
import time

import pytest

from tests.gateway.place import ALLOW_ALL, UNRULY, approval_id, eventually, server, text

pytestmark = pytest.mark.anyio


async def test_racing_retries_on_two_connections_spend_an_approval_once(place, store_url, monkeypatch):
    monkeypatch.setenv("TOOLSLUICE_STORE", store_url)
    place.write(server("a"))
    async with place.client() as one, place.client(mode="legacy") as other:
        place.answer("approve", approval_id(await one.call_tool("act", {"sleep": 1})))
        results = await asyncio.gather(
            *(client.call_tool("act", {"sleep": 1}) for client in [one, other] * 3)
        )
    assert len(place.calls("a")) == 1
    assert any("done" in text(result) for result in results)


async def test_an_allowed_mutation_runs_each_time_it_is_answered_whatever_its_json_rpc_id(place):
    place.write(server("a"), ALLOW_ALL)
    with place.raw() as gateway:
        for _ in range(3):
            assert not gateway.ask(gateway.call("act", "{}", id=7))["result"]["isError"]
    assert len(place.calls("a")) == 3


@pytest.mark.parametrize("behavior", ["mutation", "read_only"])
async def test_a_denial_and_its_reason_are_heard_once_on_any_connection(place, behavior):
    place.write(server("a"), f'[tools.act]\nbehavior = "{behavior}"\nrisk = "high"')
    async with place.client() as client:
        id = approval_id(await client.call_tool("act", {"a": 1, "b": 2}))
    place.answer("deny", id, "--reason", "not on a Friday")
    async with place.client() as client:
        denial = await client.call_tool("act", {"b": 2, "a": 1})
        assert denial.is_error
        assert "not on a Friday" in text(denial)
        assert approval_id(await client.call_tool("act", {"a": 1, "b": 2})) != id
    assert place.calls("a") == []


async def test_an_expiry_is_heard_and_the_call_after_it_asks_again(place):
    place.write(server("a"), '[[rules]]\ndecision = "ask"\ntool = "act"\nexpires = "1s"')
    async with place.client() as client:
        id = approval_id(await client.call_tool("act", {}))
        await asyncio.sleep(1.1)
        assert "Nobody approved this call in time" in text(await client.call_tool("act", {}))
        assert approval_id(await client.call_tool("act", {})) != id


async def test_a_retry_runs_what_the_approver_edited_and_says_so(place):
    (place.folder / "two.json").write_text(json.dumps({"content": [{"type": "text", "text": "x"}] * 2}))
    place.write(server("a"))
    arguments = {"size": 9, "result_file": "two.json"}
    async with place.client() as client:
        place.answer(
            "approve", approval_id(await client.call_tool("act", arguments)), "--arguments", '{"size": 1}'
        )
        result = await client.call_tool("act", arguments)
    assert result.content[0].text.startswith("A person changed the arguments")
    assert [json.loads(line)["params"]["arguments"]["size"] for line in place.calls("a")] == [1]


async def test_with_wait_an_approval_in_time_needs_no_retry(place):
    place.write(server("a"))
    async with place.client("--wait", "60") as client:
        call = asyncio.create_task(client.call_tool("act", {}))
        with place.gate() as gate:
            await asyncio.to_thread(eventually, gate.approvals.list)
            place.answer("approve", gate.approvals.list()[0].id)
        assert not (await call).is_error
    assert len(place.calls("a")) == 1


async def test_a_wait_ends_with_the_request_still_open(place):
    place.write(server("a"))
    async with place.client("--wait", "1") as client:
        began = time.monotonic()
        assert approval_id(await client.call_tool("act", {}))
        assert time.monotonic() - began >= 1


async def test_a_reply_that_had_no_client_left_is_given_to_the_retry(place):
    place.write(server("a"), ALLOW_ALL)
    with place.raw() as gateway:
        gateway.send(gateway.call("act", '{"sleep": 0.5}'))
        gateway.process.stdout.close()
        gateway.process.stdin.close()
        assert gateway.process.wait(30) == 0
    async with place.client() as client:
        again = await client.call_tool("act", {"sleep": 0.5})
        assert (again.is_error, len(place.calls("a"))) == (False, 1)
        assert "the same call from" in text(again)
        await client.call_tool("act", {"sleep": 0.5})
    assert len(place.calls("a")) == 2


async def test_the_command_in_an_unknown_outcome_lets_the_call_run_again(place):
    place.write(server("a"), ALLOW_ALL)
    (place.folder / "result.json").write_text("{}")
    async with place.client() as client:
        advice = text(await client.call_tool("act", {"result_file": "result.json"}))
        (place.folder / "result.json").write_text('{"content": []}')
        place.answer(*shlex.split(advice.partition("toolsluice approvals")[2]), "--not-run")
        assert "safe to make it again" in text(await client.call_tool("act", {"result_file": "result.json"}))
        assert not (await client.call_tool("act", {"result_file": "result.json"})).is_error


async def test_a_cancelled_mutation_is_passed_on_and_not_run_again(place, mode):
    place.write(server("a"), ALLOW_ALL)
    async with place.client(mode=mode) as client:
        call = asyncio.create_task(client.call_tool("act", {"sleep": 2}))
        await asyncio.to_thread(eventually, lambda: place.calls("a"))
        call.cancel()
        assert "outcome is unknown" in text(await client.call_tool("act", {"sleep": 2}))
        await client.call_tool("look", {})
    assert len([line for line in place.calls("a") if '"act"' in line]) == 1
    assert "notifications/cancelled" in (place.folder / "a.jsonl").read_text()


@pytest.mark.parametrize(
    "other",
    [["--agent", "other", "--", *UNRULY, "a"], ["--user", "lin", "--", *UNRULY, "a"], ["--", *UNRULY, "b"]],
    ids=["agent", "user", "command"],
)
async def test_an_approval_is_not_for_another_session(place, other):
    async with place.client("--", *UNRULY, "a") as client:
        id = approval_id(await client.call_tool("act", {}))
    place.answer("approve", id)
    async with place.client(*other) as client:
        assert approval_id(await client.call_tool("act", {})) != id


async def test_an_approval_does_not_follow_a_name_to_another_server(place):
    place.write(server("a"))
    async with place.client() as client:
        place.answer("approve", approval_id(await client.call_tool("act", {})))
    place.write(server("b"))
    async with place.client() as client:
        place.answer("approve", approval_id(await client.call_tool("act", {})))
        assert place.calls("b") == []
        assert not (await client.call_tool("act", {})).is_error


@pytest.mark.parametrize("answer", ["approve", "deny"])
async def test_equal_calls_that_wait_together_share_one_answer(place, answer):
    place.write(server("a"))
    async with place.client("--wait", "40") as client:
        with place.gate() as gate:
            calls = [asyncio.create_task(client.call_tool("act", {}))]
            await asyncio.to_thread(eventually, gate.approvals.list)
            for _ in range(8):  # so that they do not all look for the answer at one moment
                calls.append(asyncio.create_task(client.call_tool("act", {})))
                await asyncio.sleep(0.037)
            await client.list_tools()
            await asyncio.sleep(1)
            getattr(gate.approvals, answer)(gate.approvals.list()[0].id, by="lin")
            heard = "done\n" if answer == "approve" else "A person denied"
            assert all(heard in text(result) for result in await asyncio.gather(*calls))
            assert (gate.approvals.list(), len(place.calls("a"))) == ([], answer == "approve")
