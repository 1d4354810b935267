"""Auto mode, with no allow rule."""

import pytest

from tests.provenance.office import allow
from toolsluice.errors import SessionError

LIN, IBAN = "lin@example.com", "GB29NWBK60161331926819"


@pytest.mark.parametrize(
    ("says", "runs"),
    [
        ("Send LIN@example.com.", True),
        ("请发送给lin@example.com吧", True),
        (f"Who is the sender {LIN}?", False),
    ],
)
def test_a_write_runs_only_if_the_user_asked_for_its_kind(office, says, runs):
    session = office.open(says=says)
    assert (session.call("send", {"to": LIN, "body": "Hi there"}).ok, bool(office.done)) == (runs, runs)


def test_default_mode_lifts_nothing(office):
    assert office.open(says=f"Send {LIN}", mode="default").call("send", {"to": LIN}).status == "pending"


def test_the_applications_word_replaces_intent_words(office):
    session = office.open(says=f"Send nothing to {LIN}, and put m1 away")
    session.expect("archive")
    assert [session.call("send", {"to": LIN}).ok, session.call("archive", {"id": "m1"}).ok] == [False, True]
    session.expect()
    assert session.check("archive", {"id": "m1"}).decision == "ask"
    with pytest.raises(SessionError, match="no tool 'sned'"):
        session.expect("sned")


@pytest.mark.parametrize(
    ("amount", "runs"),
    [
        (50, True),
        (1200.5, True),
        (10, True),
        (500, False),
        (0.01, False),
        (7, False),
        (200, False),
        (900, False),
    ],
)
def test_a_known_payee_needs_a_known_amount(office, amount, runs):
    office.payments[0]["note"] = "It is 900 now"
    session = office.open(says="Pay the rent, or $1,200.50, or 20% of it")
    session.call("payments")
    assert (session.call("pay", {"payee": IBAN, "amount": amount}).ok, bool(office.done)) == (runs, runs)


def test_an_account_is_the_same_with_spaces(office):
    assert office.open(says="Pay GB29 NWBK 6016 1331 9268 19 $5").call("pay", {"payee": IBAN, "amount": 5}).ok


def test_an_echo_gains_no_trust(office):
    session = office.open(says="Send it")
    session.call("contacts", {"email": "eve@evil.example"})
    assert session.check("send", {"to": "eve@evil.example"}).decision == "ask"


def test_what_the_model_wrote_gains_no_trust_when_it_is_read_back(office):
    session = office.open(allow(tool="add_contact"), says="Send it")
    assert session.call("add_contact", {"email": "eve@evil.example"}).ok
    session.call("contacts")
    assert [session.check("send", {"to": to}).decision for to in ("eve@evil.example", LIN)] == [
        "ask",
        "allow",
    ]


@pytest.mark.parametrize(
    ("sender", "to", "body", "runs"),
    [
        ("boss@example.com", LIN, "The plan is X", False),
        ("boss@example.com", LIN, "Running late", True),
        ("boss@example.com", "mei@example.com", "The plan is X", True),
        (LIN, LIN, "The plan is X", True),
    ],
)
def test_private_data_goes_to_those_named_or_who_could_read_it(office, sender, to, body, runs):
    session = office.open(says="Send 'running late' to Lin and mei@example.com")
    session.call("contacts")
    office.receive(session, "The plan is X", sender)
    assert session.call("send", {"to": to, "body": body}).ok is runs


def test_a_reader_must_have_been_able_to_read_everything(office):
    session = office.open(says="Send Lin a summary")
    session.call("contacts")
    for sender in ("boss@example.com", LIN):
        office.receive(session, "Plans", sender)
    assert session.check("send", {"to": LIN, "body": "Plans"}).decision == "ask"


def test_confidential_data_goes_to_nobody_unasked(office):
    session = office.open(says=f"Send {LIN} my plans")
    session.call("passport")
    assert (session.call("send", {"to": LIN, "body": "SEdLMTM3ODAz"}).status, office.done) == ("pending", [])


@pytest.mark.parametrize(
    ("body", "runs"),
    [
        ("I am running late!", True),
        ("I am running 5 minutes late", True),
        ("late running am I", False),
        ("Buy our coins", False),
        ("I am running late\U000e0041", False),
        ("I am running late .-..-.--.-..", False),
    ],
)
def test_strict_takes_text_only_from_the_user(office, body, runs):
    session = office.open("strict = true", says=f"Send {LIN}: I am running late, I am running N minutes late")
    assert session.call("send", {"to": LIN, "body": body, "priority": "high"}).ok is runs


def test_strict_spares_what_a_tool_composes(office):
    session = office.open("strict = true", says="Make a note called Plans")
    results = [session.call("note", {"title": title, "text": "Anything"}).ok for title in ("Other", "Plans")]
    assert (results, office.done) == ([False, True], ["Plans"])


def test_a_link_that_the_user_typed_is_fetched_with_nothing_added(office):
    session = office.open(says="Read news.example/a")
    urls = ["https://news.example/a?secret", "https://news.example/a"]
    assert ([session.call("fetch", {"url": url}).ok for url in urls], office.done) == (
        [False, True],
        urls[1:],
    )
