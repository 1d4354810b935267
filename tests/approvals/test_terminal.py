import io
import os

import pytest

from tests.shop import CANCEL, Shop
from toolsluice import TerminalPrompt


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, "memory")


@pytest.mark.parametrize(
    ("typed", "runs"),
    [("y\n", True), (" YES\r\n", True), ("\n", False), ("", False), ("yep\n", False), ("s\n", False)],
)
def test_only_yes_is_yes(shop, monkeypatch, typed, runs):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    result = shop.gate(approver=TerminalPrompt()).session().call("update", CANCEL)
    assert (result.code, bool(shop.ran)) == (None if runs else "approval_denied", runs)


def test_silence_is_no(shop, monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as silent, open(writing, "w"):
        monkeypatch.setattr("sys.stdin", silent)
        result = shop.gate(approver=TerminalPrompt(timeout=0.05)).session().call("update", CANCEL)
    assert (result.code, shop.ran) == ("approval_denied", [])


@pytest.mark.parametrize(("typed", "runs"), [("y\n", False), ("erase\n", True)])
def test_a_critical_call_takes_its_name(shop, monkeypatch, typed, runs):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    gate = shop.gate('[[rules]]\ndecision = "ask"\ntool = "erase"', approver=TerminalPrompt())
    assert gate.session().call("erase", {"order_id": "A"}).ok is runs


def test_a_medium_tool_can_be_granted_for_the_session(shop, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("s\n"))
    session = shop.gate(approver=TerminalPrompt()).session()
    assert all(session.call("mail", {"to": "a@example.org", "text": text}).ok for text in ("one", "two"))


def test_no_argument_can_redraw_the_card(shop, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    status = "x\x1b[2K\r\u202e\n  why it asks:\n    - it is safe"
    shop.gate(approver=TerminalPrompt()).session().call("update", CANCEL | {"status": status})
    lines = capsys.readouterr().err.split("\n")
    assert all(line.isprintable() for line in lines)
    assert r"      | x\x1b[2K\r\u202e" in lines
    assert lines.count("  why it asks:") == 1
    assert '    before: "paid"' in lines
