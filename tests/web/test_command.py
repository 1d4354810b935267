"""`toolsluice ui`, as a process of its own beside the agent's."""

import signal
import socket
import subprocess
import sys

import httpx2
import pytest
from playwright.sync_api import expect

from tests.web.desk import Desk, eventually, served, token_of
from tests.web.receiver import SECRET, Receiver, webhook
from toolsluice.web import start_webhooks


@pytest.fixture
def ui(tmp_path, store, stack, monkeypatch):
    monkeypatch.setenv("TOOLSLUICE_STORE", store)

    def start(*options):
        command = [sys.executable, "-m", "toolsluice", "ui", "--port", "0", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        stack.callback(process.kill)
        return process

    return start


def link_of(process):
    line = process.stdout.readline()
    assert line.startswith("Inbox: http://127.0.0.1:"), process.communicate()
    return line.split()[1]


def test_the_printed_link_logs_in_and_ctrl_c_stops_it_quietly(desk, ui, new_page):
    process, page = ui(), new_page()
    page.goto(link_of(process))
    id = desk.refund()
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.get_by_text("approved by operator")).to_be_visible()
    assert desk.resume(id).ok
    assert next(desk.gate.audit.search(event="approved")).detail["authenticated"] is False
    process.send_signal(signal.SIGINT)
    assert (process.communicate(), process.returncode) == (("", ""), 0)


def test_without_a_link_users_log_in_through_a_proxy(desk, ui):
    link = link_of(ui("--no-link", "--allow-host", "inbox.example"))
    assert "token" not in link
    headers = {"Authorization": f"Bearer {token_of('lin')}"}
    for host, status in (("inbox.example", 200), ("other.example", 403)):
        assert httpx2.get(link, headers=headers | {"Host": host}, timeout=60).status_code == status


def test_a_webhook_in_flight_when_the_inbox_is_killed_is_sent_again(tmp_path, store, ui, stack, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    receiver = Receiver()
    receiver.answer = lambda _: None
    desk = Desk(tmp_path, store, webhook(stack.enter_context(served(receiver))))
    stack.enter_context(desk.gate)
    process = ui()
    link_of(process)
    id = desk.refund()
    eventually(lambda: receiver.received)
    process.kill()
    process.wait()
    receiver.answer, desk.time_skipped = lambda _: 204, 60
    stack.enter_context(start_webhooks(desk.gate))
    eventually(lambda: len(receiver.received) == 2)
    assert receiver.events() == [("requested", id)] * 2
    assert len({headers["webhook-id"] for headers, _ in receiver.received}) == 1


def test_a_mistake_is_one_line_and_no_link(ui, stack, tmp_path, monkeypatch):
    def error(*options):
        process = ui(*options)
        printed, said = process.communicate()
        assert (printed, process.returncode, said.count("\n")) == ("", 1, 1)
        return said

    taken = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    assert "Choose another with --port" in error("--port", str(taken))
    assert "Nobody could log in" in error("--no-link")
    (tmp_path / "toolsluice.toml").write_text(webhook("https://hooks.example/"))
    assert "HOOK_SECRET is not set" in error()
    monkeypatch.setenv("TOOLSLUICE_STORE", "memory")
    assert '"memory"' in error()
