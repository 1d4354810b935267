"""The refunds example as its README runs it: four workers, killed while a refund waits."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
from playwright.sync_api import expect, sync_playwright

from tests.services import program

EXAMPLE = Path(__file__).parents[2] / "examples" / "refunds_fastapi"
WORKERS = 4


@contextmanager
def running(folder, listener):
    """The server and its workers, which end by SIGKILL."""
    command = [sys.executable, "-m", "uvicorn", "shop.app:app", "--no-access-log", f"--workers={WORKERS}"]
    command += [f"--fd={listener.fileno()}", "--timeout-worker-healthcheck=120"]
    options = {"pass_fds": [listener.fileno()], "start_new_session": True, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, text=True, **options) as server:
        try:
            log = ""
            while log.count("Application startup complete") < WORKERS:
                log += (line := server.stderr.readline())
                assert line, log
                assert "died" not in line, log
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)
        assert "Traceback" not in log + server.stderr.read()


def refunded(folder):
    with closing(sqlite3.connect(folder / "shop.db")) as db:
        return [amount for (amount,) in db.execute("SELECT refunded FROM orders ORDER BY id")]


def approve_in_a_browser(url, password):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto(f"{url}/inbox")
        page.get_by_label("Name").fill("manager")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("ins")).to_contain_text('"refunded": 600.10', timeout=30_000)
        page.get_by_role("button", name="Approve", exact=True).click()
        page.get_by_text("approved by manager", exact=True).wait_for()


def test_a_large_refund_waits_through_a_restart_and_runs_once(tmp_path, store_url, monkeypatch):
    monkeypatch.setenv("TOOLSLUICE_STORE", store_url)
    monkeypatch.delenv("SHOP_DATABASE", raising=False)
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("*.db*"))
    seeded = subprocess.check_output([sys.executable, "-m", "shop.seed"], cwd=folder, text=True)
    passwords = dict(map(str.split, seeded.splitlines()))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        customer = httpx2.Client(base_url=url, headers={"Connection": "close"}, timeout=120)

        def refund(order, amount, chat=1):
            arguments = json.dumps({"order_id": order, "amount": amount})
            call = {"id": "c1", "name": "refund", "arguments": arguments}
            return customer.post(f"/chats/{chat}/calls", json=call).json()

        def resume(id):
            return customer.post(f"/chats/1/resume/{id}").json()

        with running(folder, listener):
            assert refund("SO20260002", 20) == {"detail": "Log in first."}
            customer.post("/login", data={"name": "customer", "password": passwords["customer"]})
            assert "more than the order cost" in refund("SO20260002", 901)["content"]
            assert refund("SO20260002", 20)["status"] == "ok"
            id = refund("SO20260001", 600.10)["approval_id"]
            assert customer.post(f"/inbox/api/requests/{id}/approve").status_code == 401

        with running(folder, listener), ThreadPoolExecutor(16) as threads:
            assert resume(id)["status"] == "pending"
            approve_in_a_browser(url, passwords["manager"])
            assert refunded(folder) == [0, 20]
            results = list(threads.map(resume, [id] * 32))
            results.append(refund("SO20260001", 600.10, chat=2))

    assert {result["status"] for result in results} == {"ok"}
    assert [result["replayed"] for result in results].count(False) == 1
    assert refunded(folder) == [600.10, 20]
