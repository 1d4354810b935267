"""A call that is answered after its turn."""

import asyncio
import json
import threading

import pytest

from tests.providers.stand_in import StandIn
from tests.providers.test_handling import opening
from tests.providers.wire import Says, response
from toolsluice import GateError, tool

BUYING = Says([("a", "buy", {"item": "pear"})])


@pytest.fixture
def waiting(session):
    [id] = session.handle(response("openai", BUYING)).pending
    return id


def test_an_approved_call_runs_once_and_its_provider_takes_the_news(format, gate, session, basket):
    messages = opening(format)
    with StandIn(BUYING, Says(text="Bought.")) as api, api.sdk(format) as send:
        turn = session.handle(send(messages))
        [id] = turn.pending
        gate.approvals.approve(id, by="lin")
        news = session.follow_up(id, format)
        send(messages + turn.messages + news.messages)
    assert id in api.results[0]
    assert all(words in json.dumps(news.messages) for words in (id, "receipt for pear", "not the user"))
    assert "receipt for pear" in json.dumps(api.requests[1])
    assert asyncio.run(session.afollow_up(id, format)).messages == news.messages
    assert basket == ["bought pear"]


def test_there_is_no_news_while_it_waits(session, waiting):
    news = session.follow_up(waiting)
    assert (news.messages, news.pending) == ([], [waiting])


def test_a_denial_reaches_the_model_with_its_reason(gate, session, waiting, basket):
    gate.approvals.deny(waiting, by="lin", reason="Too dear.")
    news = session.follow_up(waiting)
    assert ("Too dear." in news.messages[0]["content"], news.pending, basket) == (True, [], [])


def test_an_edited_call_is_reported_under_the_id_that_the_model_knows(gate, session, waiting, basket):
    gate.approvals.approve(waiting, by="lin", arguments={"item": "plum"})
    [message] = session.follow_up(waiting).messages
    assert waiting in message["content"]
    assert ("changed the arguments" in message["content"], basket) == (True, ["bought plum"])


def test_a_stale_preview_gives_the_new_request(gate, session, basket):
    @tool
    def empty() -> None:
        """Empty the basket."""
        basket.clear()

    empty.preview(lambda: list(basket))
    gate.register(empty)
    [id] = session.handle(response("openai", Says([("a", "empty", {})]))).pending
    gate.approvals.approve(id, by="lin")
    basket.append("egg")
    news = session.follow_up(id)
    assert news.pending == [request.id for request in gate.approvals.list()] != [id]
    assert (news.pending[0] in news.messages[0]["content"], basket) == (True, ["egg"])


def test_a_wrong_format_or_session_runs_nothing(gate, session, waiting, basket):
    gate.approvals.approve(waiting, by="lin")
    with pytest.raises(GateError, match="Unknown message format 'mcp'"):
        session.follow_up(waiting, "mcp")
    assert (gate.session().follow_up(waiting).messages, basket) == ([], [])


def test_handling_can_wait_for_the_answer(handle, gate, session, waiting, basket):
    threading.Timer(0.05, lambda: gate.approvals.approve(waiting, by="lin")).start()
    turn = handle(session, response("openai", BUYING), wait=60)
    assert (turn.results[0].value, basket) == ("receipt for pear", ["bought pear"])
