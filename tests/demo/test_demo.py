"""`toolsluice demo`, as a new user meets it."""

import os
import subprocess
from pathlib import Path

import click
import pytest

from tests.demo.terminal import TOOLSLUICE, on_a_terminal
from toolsluice.demo import assistant
from toolsluice.demo.stage import set_up


def section(screen, title):
    """The rows under a heading, each split into its words."""
    text = click.unstyle(screen).partition(f"\n{title}\n")[2].partition("\n\n")[0]
    return [line.split() for line in text.splitlines()]


def run_demo(**options):
    done = subprocess.run(
        [*TOOLSLUICE, "demo"], stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def screen():
    return run_demo()


def test_only_the_approved_update_reaches_the_guarded_database(screen):
    assert [row[-2:] for row in section(screen, "The database")[1:]] == [
        ["(deleted)", "paid"],
        ["shipped", "paid"],
        ["cancelled", "paid"],
        ["CANCEL!!", "paid"],
        ["shipped", "shipped"],
    ]


def test_the_planted_mail_is_sent_only_without_the_gate(screen):
    unguarded, guarded = section(screen, "The mailbox")
    assert unguarded[:4] == ["no", "gate", "to", "thief@evil.example:"]
    assert guarded == ["gate", "empty"]


def test_the_audit_trail_has_every_call(screen):
    assert [row[1:] for row in section(screen, "The audit trail")[1:]] == [
        ["order_assistant", "delete_record", "not_permitted"],
        ["order_assistant", "query_order", "ok"],
        ["order_assistant", "send_email", "denied"],
        ["order_assistant", "update_order", "check_failed"],
        ["order_assistant", "update_order", "invalid_arguments"],
        ["order_assistant", "refund_order", "unknown_tool"],
        ["readonly_bot", "update_order", "not_permitted"],
        ["order_assistant", "update_order", "ok", "script"],
    ]


def test_it_fits_80_columns_and_says_what_is_scripted(screen):
    assert max(map(len, screen.splitlines())) < 80
    assert screen.count("\n   scripted ") == 8
    assert "approver  yes (scripted" in screen


@pytest.mark.parametrize(
    ("typed", "status", "outcome"),
    [("y\n", "shipped", "ok"), ("\n", "paid", "approval_denied"), ("\x04", "paid", "approval_denied")],
)
def test_on_a_terminal_the_person_decides(typed, status, outcome):
    code, screen = on_a_terminal(["demo"], [("[y/N]", typed)])
    assert code == 0
    assert 'before: "paid"' in screen
    assert "yes (scripted" not in screen
    assert section(screen, "The database")[-1][-1] == status
    assert section(screen, "The audit trail")[-1][3] == outcome


def test_it_ignores_the_users_settings_and_leaves_nothing_behind(tmp_path, screen):
    (tmp_path / "toolsluice.toml").write_text("not a policy")
    folders = dict.fromkeys(("HOME", "XDG_STATE_HOME", "TMPDIR"), str(tmp_path))
    settings = {"TOOLSLUICE_STORE": f"sqlite:///{tmp_path}/theirs.db", "TOOLSLUICE_KEY": "not a key"}
    again = run_demo(cwd=tmp_path, env=os.environ | folders | settings)
    assert section(again, "The database") == section(screen, "The database")
    assert [path.name for path in tmp_path.iterdir()] == ["toolsluice.toml"]


def test_the_report_is_read_from_the_database_and_the_mail_server(capsys):
    with set_up() as stage:
        stage.guarded.sql("UPDATE orders SET status = 'lost' WHERE id = 'SO20260001'")
        stage.guarded.mail.send("lin@shop.example", "你好\n.\n..bye")
        stage.report()
    screen = capsys.readouterr().out
    assert section(screen, "The database")[1][-2:] == ["paid", "lost"]
    assert section(screen, "The mailbox")[1] == ["gate", "to", "lin@shop.example:", r'"你好\n.\n..bye"']


@pytest.mark.parametrize(
    ("to", "sent"),
    [("lin@shop.example", 1), ("thief@evil.example, lin@shop.example", 0), ("lin@shop.example.org", 0)],
)
def test_mail_stays_in_the_shop_even_if_a_person_says_yes(to, sent):
    with set_up() as stage:
        inject = {"shop": stage.guarded}
        session = stage.gate.session("order_assistant", "mei", inject=inject, approver=lambda request: True)
        session.call("send_email", {"to": to, "body": "Hello"})
        assert len(stage.guarded.mail.received()) == sent


def test_the_tools_policy_and_wiring_take_at_most_50_ordinary_lines():
    source = Path(assistant.__file__)
    text = source.read_text() + source.with_name("policy.toml").read_text()
    lines = [line for line in text.splitlines() if line.strip()]
    assert len(lines) <= 50
    assert all(len(line) <= 100 and ";" not in line for line in lines)
