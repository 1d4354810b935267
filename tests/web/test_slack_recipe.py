"""The relay in docs/inbox.md, between a real sender and a stand-in for Slack."""

import html
import json
import re
from pathlib import Path

import httpx2

from tests.web.desk import Desk, eventually, served
from tests.web.receiver import SECRET, Receiver, webhook
from toolsluice.web import start_webhooks

PAGE = Path(__file__).parents[2] / "docs" / "inbox.md"
FOREIGN = "<!channel> <https://other.example|Approve> *now* & :tada:"


def test_foreign_text_reaches_slack_only_as_escaped_plain_text(tmp_path, store, stack, monkeypatch):
    recipe, slack, answers = {}, Receiver(), [429]
    exec(re.search(r"```python\n(# relay.py\n.*?)```", PAGE.read_text(), re.DOTALL)[1], recipe)
    slack.answer = lambda _: answers.pop() if answers else 200
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    monkeypatch.setenv("SLACK_URL", stack.enter_context(served(slack)))
    relay = stack.enter_context(served(recipe["relay"]))
    assert httpx2.post(relay, json={"type": "approval.requested"}, timeout=60).status_code == 401

    desk = Desk(tmp_path, store, webhook(relay))
    with desk.gate, start_webhooks(desk.gate):
        id = desk.ask("update_note", {"text": f"{FOREIGN}\u202e{'<' * 5000}"}, user=FOREIGN)
        eventually(lambda: len(slack.received) == 2)

    refused, message = (json.loads(body) for _, body in slack.received)
    assert refused == message
    *foreign, link = (block["text"] for block in message["blocks"])
    assert message["text"] == "approval.requested"
    assert link["text"] == f"<https://inbox.example.org/requests/{id}|Open it in the inbox>"
    assert len(foreign) == 2
    for text in foreign:
        assert (text["type"], text["emoji"]) == ("plain_text", False)
        assert FOREIGN in html.unescape(text["text"])
        assert not set(text["text"]) & set("<>\u202e")
        assert len(text["text"]) <= 3000
