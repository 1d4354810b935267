"""The JSON API, over real HTTP, on both stores."""

import codecs
import sys
from concurrent.futures import ThreadPoolExecutor
from traceback import walk_stack

import pytest

from tests.web.desk import GUS_OF_GLOBEX, MEI_OF_ACME, eventually
from toolsluice import GrantTerms

PAGES = ("/", "/feed", "/grants", "/audit", "/activity")
LISTS = ("/api/requests", "/api/unsettled", "/api/grants", "/api/audit")


@pytest.fixture
def store(store_url):
    return store_url


def test_an_approved_request_runs_with_its_exact_amount(desk, client):
    id, api = desk.refund("19.90"), client()
    listed = api.get("/api/requests")
    assert [request["id"] for request in listed.json()["requests"]] == [id]
    assert '"amount": 19.90' in listed.text
    assert api.post(f"/api/requests/{id}/approve").json()["state"] == "approved"
    assert desk.resume(id).ok
    assert desk.ran == [("refund", "SO20260001", "19.90")]
    again = api.post(f"/api/requests/{id}/deny")
    assert again.status_code == 409
    assert "no longer waiting" in again.json()["error"]


def test_the_operator_counts_for_no_quorum_and_named_approvers_do(desk, client):
    id = desk.refund(900)
    path = f"/api/requests/{id}/approve"
    assert "only a name" in client().post(path).json()["error"]
    assert client("lin").post(path).json()["state"] == "waiting"
    assert client("lin").post(path).status_code == 409
    assert client("bo").post(path).json()["approved_by"] == ["lin", "bo"]
    assert desk.resume(id).ok


@pytest.mark.parametrize(
    "body",
    [
        '{"arguments": {"amount": 0.12345678901234567890}}',
        r'{"arguments": "{\"order_id\": \"SO20260001\",\r\n\"amount\": 0.12345678901234567890}\r\n"}',
        codecs.BOM_UTF8 + b'{"arguments": {"amount": 0.12345678901234567890}}\r\n',
    ],
)
def test_an_edit_keeps_every_digit(desk, client, body):
    id = desk.refund()
    edited = client().post(f"/api/requests/{id}/approve", content=body).json()["id"]
    assert desk.resume(edited).ok
    assert desk.ran == [("refund", "SO20260001", "0.12345678901234567890")]


def test_a_doubtful_answer_is_refused_with_its_cause(desk, client):
    id, api = desk.refund(), client()
    for body, cause in {
        '{"arguments": {"amount": 1, "amount": 2}}': "duplicate key",
        r'{"arguments": "{\"amount\": 1, \"amount\": 2}"}': "duplicate key",
        r'{"arguments": "{\"amount\": 1}"}': 'leaves out "order_id"',
        '{"arguments": " "}': 'leaves out "order_id"',
        '{"arguments": {"amount": true}}': "The edit is not valid",
        '{"argumnets": {"amount": 1}}': "argumnets",
        '{"arguments": {"amount": NaN}}': "not valid JSON",
        '{"grant": {"times": "3"}}': "times",
        '{"grant": {"lasts": "soon"}}': "not a length of time",
        "[]": "one JSON object",
        "[" * 100_000: "nested",
    }.items():
        response = api.post(f"/api/requests/{id}/approve", content=body)
        assert response.status_code in (400, 409)
        assert cause in response.json()["error"]
    assert api.post(f"/api/requests/{id}/approve", content=b" " * 17_000_000).status_code == 413
    assert desk.state(id) == "waiting"


def test_a_batch_is_answered_whole_or_not_at_all(desk, client):
    small, large = desk.refund(1), desk.refund(900)
    assert client().post("/api/requests/approve", json={"ids": [small, large]}).status_code == 409
    assert desk.state(small) == "waiting"
    client().post("/api/requests/deny", json={"ids": [small, large], "reason": "wrong order"})
    assert all("wrong order" in desk.resume(id).content for id in (small, large))


def test_the_audit_log_is_searched_and_followed(desk, client):
    for number in range(5):
        desk.call("query_order", {"order_id": str(number)})
    desk.refund()
    api = client()

    def orders(**query):
        records = api.get("/api/audit", params={"tool": "query_order", **query}).json()["records"]
        return "".join(record["arguments"]["order_id"] for record in records)

    assert orders(limit=2) == "43"
    assert orders(after=2) == "234"
    assert orders(since="1h", until="2999-01-01") == "43210"
    assert orders(until="1h") == orders(user="' OR 1=1 --") == ""
    for query in ("tol=refund", "since=lately", "before=-1", f"after={10**19}", "limit=1001", "user=%00"):
        assert api.get(f"/api/audit?{query}").status_code == 400


def test_a_tenant_sees_nothing_of_another(desk, client):
    def work(user):
        who = {"user": user, "session": f"chat-{user.tenant}"}
        granted = desk.ask("update_note", {"text": user.tenant}, **who)
        desk.gate.approvals.approve(granted, by="lin", grant=GrantTerms())
        return [desk.refund(order=user.tenant, **who), desk.lose(user.tenant, **who), granted]

    ours, theirs = work(MEI_OF_ACME), work(GUS_OF_GLOBEX)
    theirs.append(desk.refund(order="globex, of no tenant"))
    ann, operator = client("ann"), client()
    for path in (*PAGES, *LISTS):
        seen, everything = ann.get(path).text, operator.get(path).text
        assert any(mark in seen for mark in ("chat-acme", *ours)), path
        assert any(mark in everything for mark in ("globex", *theirs)), path
        assert not any(mark in seen for mark in ("globex", *theirs)), path
    assert '"calls">3<' in ann.get("/activity").text
    assert '"calls">7<' in operator.get("/activity").text
    assert ann.get("/timeline?session=chat-globex").status_code == 404
    assert ann.get("/api/audit?session=chat-globex").json() == {"records": []}

    waiting, unknown = theirs[:2]
    [grant] = [grant.id for grant in desk.gate.grants.list() if grant.tenant == "globex"]
    for path in ("/requests", "/cards", "/api/requests"):
        assert ann.get(f"{path}/{waiting}").status_code == 404
    for path in (f"requests/{waiting}/approve", f"requests/{waiting}/deny", f"grants/{grant}/revoke"):
        assert ann.post(f"/api/{path}").status_code == 404
    assert ann.post(f"/api/requests/{unknown}/settle", json={"ran": True}).status_code == 404
    assert "no request" in ann.post("/api/requests/approve", json={"ids": [waiting]}).text
    assert (desk.state(waiting), desk.state(unknown), len(desk.gate.grants.list())) == (
        "waiting",
        "unknown",
        2,
    )


def test_a_secret_argument_is_on_no_page(desk, client):
    id = desk.ask("update_note", {"text": "hello", "pin": "correct-horse"})
    for path in ("/", "/audit", "/timeline?session=chat-1", f"/requests/{id}", "/api/requests", "/api/audit"):
        text = client().get(path).text
        assert "hello" in text
        assert "correct-horse" not in text


def test_a_call_that_waits_and_then_runs_is_counted_once(desk):
    since = desk.gate.store.now()
    id = desk.refund(900)
    desk.call("query_order", {"order_id": "1"})
    desk.time_skipped = 7200
    desk.gate.approvals.approve(id, by="lin")
    desk.gate.approvals.approve(id, by="bo")
    assert desk.resume(id).ok
    desk.call("query_order", {"order_id": "2"})
    assert desk.gate.audit.activity(since, 3600) == {0: (2, 1), 2: (1, 0)}
    assert desk.gate.audit.activity(since, 3600, tenants=["acme"]) == {}


def test_the_server_answers_others_while_one_request_waits_for_the_store(desk, client):
    id, approver = desk.refund(), client()

    def is_approving():
        stacks = sys._current_frames().values()
        return any(frame.f_code.co_name == "approve" for top in stacks for frame, _ in walk_stack(top))

    with ThreadPoolExecutor() as threads, desk.another_gate() as other:
        with other.store.transaction():
            answer = threads.submit(approver.post, f"/api/requests/{id}/approve")
            eventually(is_approving)
            assert client(None).get("/login").status_code == 200
            assert not answer.done()
        assert answer.result().json()["state"] == "approved"


def test_a_broken_store_is_explained_without_its_address(desk, client, caplog):
    desk.gate.store.database.execute("DROP TABLE calls")
    response = client().get("/api/requests")
    assert (response.status_code, list(response.json())) == (503, ["error"])
    assert "/" not in response.json()["error"]
    assert "calls" in caplog.text
