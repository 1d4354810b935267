from itertools import product

import pytest

from tests.routing.catalogues import fillers, gate_with, names, reader, tools_of


@pytest.fixture
def session(store_url):
    with gate_with([*tools_of("shop"), *fillers(200)], store=store_url) as gate:
        yield gate.session()


def after(session, *messages):
    for message in messages:
        session.add_user_message(message)
    return names(session.shortlist())


@pytest.mark.parametrize(("count", "shown"), [(40, 40), (41, 10)])
def test_up_to_forty_tools_are_all_shown(count, shown):
    assert len(gate_with(fillers(count)).session().shortlist("gauge")) == shown


def test_all_are_shown_until_the_user_has_spoken(session):
    assert session.shortlist() == session.available()


def test_the_latest_words_choose_whether_recorded_or_passed(session):
    passed = names(session.shortlist("what is the weather?"))
    assert "getWeather" in passed
    assert after(session, "what is the weather?") == passed
    assert [tool["function"]["name"] for tool in session.tools(shortlist=True)] == passed


def test_a_bare_answer_keeps_the_tools_of_the_question(session):
    assert "cancel_order" in after(session, "Cancel my order", "SO20260001", "yes")
    assert "cancel_order" not in after(session, "weather")


def test_a_new_subject_leaves_room_for_the_last_one(session):
    shown = after(session, "Cancel my order", "read every gauge")
    assert (len(shown), "cancel_order" in shown) == (10, True)


def test_the_list_holds_still_within_a_turn(session):
    shown = after(session, "read a gauge")
    assert session.call(shown[-1], {}).ok
    assert after(session) == shown


def test_used_and_waiting_tools_stay_listed(session):
    after(session, "hello")
    assert session.call("check_stock", {}).ok
    assert session.call("send_email", {}).status == "pending"
    assert session.call("no_such_tool", {}).status == "refused"
    assert after(session, "hm", "well", "right") == ["check_stock", "send_email"]


def test_a_faint_match_counts_except_for_a_grave_tool():
    rich = reader("other", " ".join(map("".join, product("bcdfghjkqxz", repeat=4))))
    session = gate_with([*tools_of("shop"), *fillers(40), rich]).session()
    assert session.search("Oslo parcel") == []
    shown = names(session.shortlist("Oslo parcel"))
    assert "query_order" in shown
    assert "refund" not in names(session.shortlist("Oslo customer"))
