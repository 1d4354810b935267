import json
import re

import pytest

from toolsluice import Gate, paging, tool
from toolsluice.paging import paging_tool
from toolsluice.store import pages
from toolsluice.store.chain import prune

TOKEN = "ghp_" + "a1B2" * 9
LONG = "".join(f"line {number}\n" for number in range(60))


@pytest.fixture
def open_gate(tmp_path, store_url):
    gates = []

    def opened(text=LONG, policy="", reader=True, **options):
        @tool(behavior="read_only")
        def report() -> str:
            """A long report."""
            return text

        (tmp_path / "toolsluice.toml").write_text(f"{policy}\n[limits]\noutput_chars = 100")
        tools = [report, paging_tool()] if reader else [report]
        gates.append(Gate(tools, tmp_path / "toolsluice.toml", store_url, **options))
        return gates[-1]

    yield opened
    for gate in gates:
        gate.close()


def read_through(session, result):
    """Each page's text, by doing what the notices say."""
    texts = []
    while True:
        framed = re.fullmatch(r'<(\S+) tool="report".*?>\n(.*)\n</\1>\n(.*)', result.content, re.DOTALL)
        texts.append(framed[2].partition("\n[truncated")[0])
        if not (onward := re.search(r"call read_more with (.*)\.$", framed[3])):
            return texts
        result = session.call("read_more", onward[1])


def test_another_process_serves_the_pages_and_records_them(open_gate):
    first = open_gate().session(id="chat").call("report")
    other = open_gate()
    texts = read_through(other.session(id="chat"), first)
    assert ("".join(texts), len(texts)) == (LONG, 5)
    recorded = other.store.database.query("SELECT detail FROM audit WHERE tool = 'read_more' ORDER BY id")
    assert [json.loads(detail)["arguments"]["page"] for (detail,) in recorded] == [2, 3, 4, 5]


def test_a_secret_at_any_edge_is_masked_whole_and_nothing_else_is(open_gate):
    # The digits hold a card number only once they are cut at the end of the second page.
    text = "x" * 199 + "4111111111111111 " + "".join(f"{'y' * gap} {TOKEN} " for gap in range(50, 100, 3))
    text = text.replace("x4", "994")
    session = open_gate(text).session()
    texts = read_through(session, session.call("report"))
    assert texts[2].startswith("4111111111111111 ")
    assert "".join(texts) == text.replace(TOKEN, "[masked credential]")
    assert all(page.count("[") == page.count("]") for page in texts)


def test_a_handle_is_of_no_use_to_another_session_or_a_sub_agent(open_gate):
    gate = open_gate()
    session = gate.session()
    handle = session.call("report").trace_id
    for other in (gate.session(), session.delegate("helper")):
        assert other.read_more(handle).content == other.read_more("0" * 16).content
        assert not other.read_more(handle).ok
    assert session.read_more(handle).value == LONG[100:200]
    session.stop()
    assert session.read_more(handle).code == "session_stopped"


def test_by_default_the_model_has_no_such_tool_and_hears_of_no_handle(open_gate):
    session = open_gate(reader=False).session()
    result = session.call("report")
    assert result.trace_id not in result.content
    assert session.read_more(result.trace_id, 3).value == LONG[200:300]
    assert [entry["name"] for entry in session.tools("mcp")] == ["report"]
    assert session.call("read_more", {"handle": result.trace_id, "page": 2}).code == "unknown_tool"


def test_the_switch_gives_the_tool_to_the_agents_that_list_it(open_gate):
    agents = '[agents.a]\ntools = ["report", "read_more"]\n[agents.b]\ntools = ["report"]'
    gate = open_gate(policy=f"paging = true\n{agents}", reader=False)
    assert ["read_more" in gate.session(agent).call("report").content for agent in "ab"] == [True, False]


def test_a_shortlist_always_has_the_tool(open_gate):
    gate = open_gate()
    for number in range(45):
        gate.register(gate.tools[0].replace(name=f"report_{number}"))
    assert "read_more" in [one.name for one in gate.session().shortlist("report")]


def test_pages_are_encrypted_expire_and_are_erased(open_gate):
    now = [1e9]
    gate = open_gate(clock=lambda: now[0])
    session, database = gate.session(), gate.store.database
    handle = session.call("report").trace_id
    assert not any(b"line" in bytes(row[0]) for row in database.query("SELECT contents FROM pages"))
    now[0] += pages.LASTS
    assert "expired" in session.read_more(handle).content
    later = session.call("report").trace_id
    assert database.query("SELECT DISTINCT handle FROM pages") == [(later,)]
    prune(gate.store, now[0] + 1)
    assert database.query("SELECT handle FROM pages") == []


@pytest.mark.parametrize(("bound", "others_kept"), [("SESSION_BYTES", True), ("STORE_BYTES", False)])
def test_past_a_bound_the_oldest_results_go_whole(open_gate, monkeypatch, bound, others_kept):
    monkeypatch.setattr(pages, bound, 1500)
    gate = open_gate()
    other, session = gate.session(), gate.session()
    theirs, *own = (one.call("report").trace_id for one in (other, session, session, session))
    assert [session.read_more(handle, 5).ok for handle in own] == [False, True, True]
    assert other.read_more(theirs).ok is others_kept


def test_the_last_page_says_what_was_not_kept(open_gate, monkeypatch):
    monkeypatch.setattr(paging, "MAX_CHARS", 150)
    session = open_gate().session()
    last = session.read_more(session.call("report").trace_id, 3)
    assert last.content.endswith(
        f"page 3 of 3. The last {len(LONG) - 250} characters of the result were not kept."
    )


def test_a_result_is_still_delivered_if_its_pages_cannot_be_kept(open_gate):
    gate = open_gate()
    gate.store.database.execute("DROP TABLE pages")
    result = gate.session().call("report")
    assert (result.ok, "read_more" in result.content) == (True, False)
