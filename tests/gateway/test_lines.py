"""What a client's own bytes can hold, and a parser would hide."""

import json

import pytest

from tests.gateway.place import ALLOW_ALL, Raw, server

LIMIT = "[limits]\nargument_bytes = 10000"


def said(reply):
    return reply["result"]["content"][0]["text"]


def test_bad_arguments_are_the_gates_refusals(place):
    place.write(server("a"), LIMIT, ALLOW_ALL)
    cases = {
        '{"to": "mei", "to": "mallory"}': "duplicate key",
        '{"a": [{"b": 1, "\\u0062": 2}]}': "duplicate key",
        '{"a": NaN}': "not valid JSON",
        '{"a": -Infinity}': "not valid JSON",
        '{"a": 1e999}': "too large",
        '{"a": ' + "9" * 5000 + "}": "Nothing ran",
        '{"a": "\\ud83d"}': "not valid JSON",
        '{"a": "' + "x" * 10_000 + '"}': "larger than 10000 bytes",
        '{"a": ' + "[" * 300 + "]" * 300 + "}": "nested more than 64",
        "[1]": "one JSON object",
    }
    with place.raw() as gateway:
        for arguments, words in cases.items():
            reply = gateway.ask(gateway.call("act", arguments))
            assert reply["result"]["isError"], arguments
            assert words in said(reply)
        assert "not valid JSON" in said(gateway.ask(gateway.call("act", '{"a": "é"}').encode("latin-1")))
    assert place.calls("a") == []
    assert place.run("audit", "show", "--json").stdout.count('"refused"') == len(cases) + 1


def test_a_line_that_cannot_be_read_is_answered_under_its_id(place):
    place.write(server("a"), LIMIT, ALLOW_ALL)
    first = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": %s}'
    huge, deep = '{"id": 9, "a": "' + "x" * 2_000_000 + '"}', "[" * 100_000 + "]" * 100_000
    cases = [
        (first % '{"name": "look", "name": "act"}', 1, -32700),
        (first % '{"name": "act", "arguments": {}, "argument\\u0073": {"a": 1}}', 1, -32700),
        (first % '{"name": "act"}, "params": {"name": "look"}', 1, -32700),
        (first % '{"name": "act", "arguments": {"a": "cut', 1, -32700),
        (first % f'{{"name": "act", "arguments": {huge}}}', 1, -32600),
        (first % '{"name": 5}', 1, -32602),
        (Raw.call("act", huge, id="last"), "last", -32600),
        (Raw.call("act", deep, id=3), 3, -32600),
        (Raw.call("act", "{}", id=1.5), None, -32600),
        (f"[{Raw.call('act', '{}')}]", None, -32600),
        ("hello", None, -32700),
    ]
    with place.raw() as gateway:
        for line, id, code in cases:
            reply = gateway.ask(line)
            assert (reply["id"], reply["error"]["code"]) == (id, code), line[:200]
        assert place.calls("a") == []
        assert not gateway.ask(gateway.call("act", "{}"))["result"]["isError"]


@pytest.mark.parametrize("kinds", ["{}", '{ amount = "amount" }'])
def test_decimals_reach_the_gate_and_the_server_with_every_digit(place, kinds):
    place.write(server("a"), f"[tools.act]\nkinds = {kinds}")
    numbers = (
        '{"amount":12345678901234567.890,"more":[19.90,0.1,1.00000000000000000001,18446744073709551615]}'
    )
    with place.raw() as gateway, place.gate() as gate:
        gateway.ask(gateway.call("act", numbers))
        [request] = gate.approvals.list()
        assert str(request.arguments["amount"]) == "12345678901234567.890"
        place.answer("approve", request.id)
        assert gateway.ask(gateway.call("act", numbers.replace(".890", ".891")))["result"]["isError"]
        assert not gateway.ask(gateway.call("act", numbers))["result"]["isError"]
    [line] = place.calls("a")
    assert numbers in line


def test_piped_lines_are_all_answered_with_nothing_but_protocol(place):
    place.write(server("a", "noisy"), ALLOW_ALL)
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    calls = [{"arguments": {"print": "noise", "sleep": 0.3}}, {"arguments": None}, {}]
    lines = [
        json.dumps(
            {
                "jsonrpc": "2.0",
                "id": id,
                "method": "tools/call",
                "params": {"name": name, "_meta": meta, **call},
            }
        )
        for id, (name, call) in enumerate(zip(["act", "look", "send"], calls, strict=True))
    ]
    done = place.run("serve", input="\ufeff" + "\r\n\r\n".join(lines))
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert sorted((reply["id"], reply["result"]["isError"]) for reply in replies) == [
        (n, False) for n in range(3)
    ]
    assert "[a]: not protocol, so ignored: Listening..." in done.stderr
    assert done.returncode == 0
