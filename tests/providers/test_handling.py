"""`Session.handle`, on every format."""

import copy
import json
from contextlib import suppress

import anthropic
import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.providers.conversations import results_in
from tests.providers.stand_in import StandIn
from tests.providers.wire import SIGNATURE, Says, response
from toolsluice import Gate, GateError, Tool

APPLE, PEAR = {"item": "apple"}, {"item": "pear"}


def opening(format):
    return [{"role": "user", **({"parts": [{"text": "Go"}]} if format == "gemini" else {"content": "Go"})}]


def bare(format, whole):
    if format == "anthropic":
        return {"role": "assistant", "content": whole["content"]}
    if format == "gemini":
        return whole["candidates"][0]["content"]
    return whole["choices"][0]["message"] if format == "openai" else whole["output"]


def outcomes(turn):
    return [result.code or result.status for result in turn.results]


def test_every_call_gets_one_result_whatever_became_of_it(format, handle, session, basket):
    calls = [("a", "add", APPLE), ("b", "buy", PEAR), ("c", "steal", {}), ("d", "add", {"item": 1})]
    whole = response(format, Says([*calls, ("e", "look", {})], "One moment."))
    untouched = copy.deepcopy(whole)
    turn = handle(session, whole)
    assert outcomes(turn) == ["ok", "approval_required", "unknown_tool", "invalid_arguments", "ok"]
    assert results_in(format, turn.messages) == [result.content for result in turn.results]
    assert (turn.text, turn.pending, basket) == ("One moment.", [turn.results[1].approval_id], ["apple"])
    assert [call.id for call in turn.calls] == list("abcde")
    assert whole == untouched


def test_errors_are_marked_where_the_format_can(session):
    says = Says([("a", "look", {}), ("b", "buy", PEAR), ("c", "steal", {})])
    [claude] = session.handle(response("anthropic", says)).answers
    [gemini] = session.handle(response("gemini", says)).answers
    assert [block["is_error"] for block in claude["content"]] == [False, False, True]
    assert [key for part in gemini["parts"] for key in part["functionResponse"]["response"]] == [
        *["output"] * 2,
        "error",
    ]


def test_a_response_without_calls_is_only_the_models_message(format, session):
    turn = session.handle(response(format, Says(text="Hello.")))
    assert (turn.calls, turn.answers, turn.text, turn.cut_off) == ((), [], "Hello.", False)
    assert results_in(format, turn.messages) == []
    assert "Hello." in json.dumps(turn.said)


def test_an_sdk_object_its_dumps_and_the_raw_body_are_one_response(format, session, basket):
    says = Says([("a", "add", APPLE), (None, "add", PEAR)], "Adding.")
    with StandIn(says, Says(text="Done.")) as api, api.sdk(format) as send:
        sdk_object = send(opening(format))
        turn = session.handle(sdk_object)
        send(opening(format) + turn.messages)
    assert len(api.results) == 2
    assert SIGNATURE in json.dumps(turn.said)
    for same in (response(format, says), sdk_object.model_dump(), sdk_object.model_dump(mode="json")):
        again = session.handle(same)
        assert again.answers == turn.answers
        assert len(results_in(format, again.messages)) == 2
    assert basket == ["apple", "pear"]


@pytest.mark.parametrize("id", [None, "", "call_0", 7])
def test_missing_and_repeated_ids_are_mended_in_call_and_result_alike(format, id, session, basket):
    whole = response(format, Says([(id, "add", APPLE), (id, "add", PEAR), (id, "look", {})]))
    turn = session.handle(whole)
    assert '["apple", "pear"]' in results_in(format, turn.messages)[2]
    assert session.handle(whole).messages == turn.messages
    assert basket == ["apple", "pear"]


def test_a_gemini_call_without_an_id_gets_none(session):
    whole = response("gemini", Says([(None, "add", APPLE)]))
    turn = session.handle(whole)
    assert turn.said == [whole["candidates"][0]["content"]]
    assert "id" not in turn.answers[0]["parts"][0]["functionResponse"]


@pytest.mark.parametrize("id", [None, "call_0"])
def test_a_later_turn_that_reuses_an_id_is_a_new_call(format, id, handle, session, basket):
    for number in (1, 2, 1, 2):
        handle(session, response(format, Says([(id, "add", APPLE)]), number))
    assert basket == ["apple", "apple"]


def test_a_later_turn_is_new_even_if_the_server_repeats_the_responses_id(session, basket):
    for number in (1, 2):
        session.handle(response("openai", Says([("c", "add", APPLE)]), number) | {"id": "chatcmpl-7"})
    assert basket == ["apple", "apple"]


def test_a_response_is_replayed_after_a_restart(gate, store_url, basket):
    whole = response("gemini", Says([(None, "add", APPLE)]))
    replayed = []
    for _ in range(2):
        with Gate(gate.tools, store=store_url) as restarted:
            replayed += [result.replayed for result in restarted.session(id="s").handle(whole).results]
    assert (replayed, basket) == ([False, True], ["apple"])


def test_an_equal_bare_message_is_replayed_and_says_so_unless_it_is_another_turn(format, session, basket):
    message = bare(format, response(format, Says([("c", "add", APPLE)])))
    first, second = (results_in(format, session.handle(message).messages)[0] for _ in range(2))
    assert ("not run again" in first, "not run again" in second, basket) == (False, True, ["apple"])
    for turn in (3, 3, 5):
        session.handle(message, turn=turn)
    assert basket == ["apple"] * 3


@pytest.mark.parametrize(("ids", "runs"), [("ab", 2), ((None, None), 2), ("aa", 1)])
def test_two_identical_calls_are_one_only_under_one_id(format, ids, runs, session, basket):
    turn = session.handle(response(format, Says([(id, "add", APPLE) for id in ids])))
    assert basket == ["apple"] * runs
    assert ("not run again" in results_in(format, turn.messages)[1]) == (runs == 1)


def test_identical_calls_that_ask_share_one_request(gate, session):
    turn = session.handle(response("openai", Says([("a", "buy", PEAR), ("b", "buy", PEAR)])))
    assert turn.pending == [request.id for request in gate.approvals.list()]
    assert len(turn.pending) == 1


@pytest.mark.parametrize("arguments", [{}, "", None, {"item": "pe"}, '{"item": "pe'])
def test_the_call_in_which_a_response_was_cut_off_never_runs(format, arguments, gate, session, basket):
    turn = session.handle(
        response(format, Says([("a", "add", APPLE), ("b", "add", arguments)], cut_off=True))
    )
    assert (outcomes(turn), turn.cut_off, basket) == (["ok", "invalid_json"], True, ["apple"])
    assert "cut off" in results_in(format, turn.messages)[1]
    assert [record.code for record in gate.audit.search(event="call")] == [None, "invalid_json"]


def test_a_stream_that_broke_off_runs_nothing(session, basket):
    says = Says([("a", "add", {})])
    claude, gemini, items = (response(format, says) for format in ("anthropic", "gemini", "openai-responses"))
    claude["stop_reason"] = None
    gemini["candidates"][0]["content"]["parts"][-1]["functionCall"]["willContinue"] = True
    items["output"][-1]["status"] = "in_progress"
    for broken in (claude, anthropic.types.Message(**claude), gemini, items["output"]):
        assert outcomes(session.handle(broken)) == ["invalid_json"]
    assert basket == []


@pytest.mark.parametrize(
    "empty",
    [
        {"choices": []},
        response("openai", Says(cut_off=True)),
        response("openai-responses", Says(cut_off=True)),
        {"role": "assistant", "content": [], "stop_reason": "refusal"},
        {"promptFeedback": {"blockReason": "SAFETY"}},
        {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]},
    ],
)
def test_a_response_with_nothing_in_it_adds_no_message(empty, session):
    turn = session.handle(empty)
    assert (turn.messages, turn.calls, turn.cut_off) == ([], (), True)


def test_malformed_calls_are_refused_and_the_conversation_can_go_on(format, session, basket):
    names = [None, "", 5, "a dd", "functions.add", "\ud83d", "x" * 500]
    arguments = [
        '{"item": ',
        "[]",
        [1],
        5,
        '{"item": "a", "item": "b"}',
        {"item": float("nan")},
        {"item": "\ud83d"},
    ]
    calls = [(None, name, APPLE) for name in names] + [(None, "add", given) for given in arguments]
    turn = session.handle(response(format, Says(calls)))
    assert {result.status for result in turn.results} == {"refused"}
    assert (len(results_in(format, turn.messages)), basket) == (len(calls), [])


JUNK = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_damage_to_a_response_raises_anything_but_a_gate_error(format, session, data):
    whole = response(format, Says([("a", "look", {}), ("b", "add", dict(APPLE))], "Hello."))
    spots = list(places(whole))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = data.draw(JUNK)
    with suppress(*([GateError] if holder is whole else [])):
        turn = session.handle(whole)
        assert len(turn.results) == len(turn.calls)


def test_what_an_sdks_parsing_helper_adds_is_not_sent_back(session):
    with (
        StandIn(*[Says([("a", "add", APPLE)])] * 2) as api,
        openai.OpenAI(base_url=api.url, api_key="none") as client,
    ):
        asked = opening("openai")
        chat = client.chat.completions.parse(model="m", messages=asked, tools=session.tools("openai"))
        items = client.responses.parse(model="m", input=asked, tools=session.tools("openai-responses"))
    assert items.output[-1].parsed_arguments == APPLE
    assert len(results_in("openai", session.handle(chat.choices[0].message).messages)) == 1
    assert len(results_in("openai-responses", session.handle(items.output).messages)) == 1


def test_a_tool_is_called_and_answered_under_its_alias(format):
    schema = {"type": "object", "properties": {}}
    tool = Tool.from_schema("orders.count", "Count.", schema, lambda: 3, behavior="read_only")
    session = Gate([tool], store="memory").session()
    alias = session.tools("anthropic")[0]["name"]
    turn = session.handle(response(format, Says([("a", alias, {})])))
    assert (turn.results[0].value, alias in json.dumps(turn.said)) == (3, True)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ("Hello", "Cannot handle this str"),
        (None, "Cannot handle this NoneType"),
        ({"error": {"message": "Overloaded"}}, "an error report"),
        ({"choices": [{"delta": {"content": "He"}}]}, "one chunk of a stream"),
        (
            {**bare("anthropic", response("anthropic", Says([("a", "add", {})]))), "role": "user"},
            "not the model's",
        ),
        (opening("openai") + response("openai-responses", Says([("a", "add", {})]))["output"], "this list"),
    ],
)
def test_what_is_not_a_response_is_the_programs_mistake(wrong, words, session, basket):
    with pytest.raises(GateError, match=words):
        session.handle(wrong)
    assert basket == []
