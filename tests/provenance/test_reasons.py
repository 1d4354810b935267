"""Where auto mode leaves an ask standing, it says which of its conditions failed."""

import pytest

LIN = "lin@example.com"


def why(session, tool, **arguments):
    request = session.gate.approvals.get(session.call(tool, arguments).approval_id)
    return " ".join(reason for reason in request.reasons if reason.startswith("auto mode"))


@pytest.mark.parametrize(
    ("policy", "says", "cause"),
    [
        ("", f"Tell {LIN} hello", "intent words"),
        ("", "Send Lin a greeting", "vouches for its recipient"),
        ("strict = true", f"Send {LIN} a greeting", "strict, and the value of body"),
    ],
)
def test_the_users_words_fall_short(office, policy, says, cause):
    assert cause in why(office.open(policy, says=says), "send", to=LIN, body="Good day")


def test_the_application_expects_another_tool(office):
    session = office.open(says=f"Send {LIN} a greeting")
    session.expect("archive")
    assert "does not expect" in why(session, "send", to=LIN)


@pytest.mark.parametrize(
    ("mail", "cause"), [("Lunch?", "private output"), (f"Write to {LIN}", "untrusted text names")]
)
def test_a_mail_that_was_read_stands_in_the_way(office, mail, cause):
    session = office.open(says="Send Lin a summary")
    office.receive(session, mail)
    session.call("contacts")
    assert cause in why(session, "send", to=LIN, body="One new mail")


@pytest.mark.parametrize(("policy", "mode"), [("", "default"), ('[[rules]]\ndecision = "ask"', "auto")])
def test_it_is_silent_where_it_could_lift_nothing(office, policy, mode):
    assert why(office.open(policy, says="Hello", mode=mode), "send", to=LIN) == ""
