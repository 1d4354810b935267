import json

import pytest

from tests.gateway.place import ALLOW_ALL, server, text
from toolsluice.gateway.catalogue import Catalogue
from toolsluice.gateway.log import Log

pytestmark = pytest.mark.anyio

KEY = "AKIA" + "Q7RT2M9XW4ZB6NPL"
# Valid base64 that holds a key's form and a card number.
PIXELS = f"AAA/{KEY}/AA+4111111111111111+AAA" + "B" * 100_000


def returning(place, **result):
    (place.folder / "result.json").write_text(json.dumps(result))
    return {"result_file": "result.json"}


async def test_words_are_masked_and_binary_is_untouched(place, mode):
    place.write(server("a"), '[mask]\nfields = ["content", "type", "data"]', ALLOW_ALL)
    binary = [
        {"type": "image", "data": PIXELS, "mimeType": "image/png"},
        {"type": "audio", "data": PIXELS, "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": PIXELS}},
        {"type": "resource_link", "uri": "https://example.org/a?b=1", "name": "a", "size": 3},
    ]
    words = [
        {"type": "text", "text": f"key {KEY}", "annotations": {"priority": 0.5}, "_meta": {"key": KEY}},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": f"key {KEY}"}},
    ]
    structured = {"card": 4111111111111111, "data": "x", "count": 2, "none": None}
    arguments = returning(place, content=[*binary, *words], structuredContent=structured, _meta={"key": KEY})
    async with place.client(mode=mode) as client:
        assert [tool.output_schema for tool in (await client.list_tools()).tools] == [None] * 3
        result = await client.call_tool("act", arguments)
    *kept, said, embedded = [block.model_dump(by_alias=True, exclude_none=True) for block in result.content]
    assert kept == binary
    assert said["text"].startswith("<untrusted-")
    assert said["text"].splitlines()[1] == embedded["resource"]["text"] == "key [masked credential]"
    assert (said["annotations"], "_meta" in said, "key" in (result.meta or {})) == (
        {"priority": 0.5},
        False,
        False,
    )
    assert result.structured_content == structured | {"card": "[masked card]", "data": "[masked field]"}
    assert KEY not in place.run("audit", "show", "--json").stdout


async def test_a_model_that_reads_the_result_itself_gets_plain_words(place):
    place.write(server("a"), ALLOW_ALL)
    blocks = [
        {"type": "text", "text": f"key {KEY}"},
        {"type": "image", "data": PIXELS, "mimeType": "image/png"},
    ]
    with place.gate() as gate, Log(gate.masker) as log:
        session = gate.session()
        catalogue = Catalogue(gate, session, gate.policy.servers, log)
        try:
            await catalogue.open()
            result = await session.acall("act", returning(place, content=blocks, structuredContent={"a": 1}))
        finally:
            await catalogue.close()
    assert result.content.splitlines()[1:-1] == [
        "key [masked credential]",
        "[not text, so not shown: image/png]",
    ]


async def test_all_text_shares_one_limit(place):
    place.write(server("a"), "[limits]\noutput_chars = 1000", ALLOW_ALL)
    blocks = [{"type": "text", "text": "§" * 600}] * 3
    async with place.client() as client:
        for content in (blocks, [{"type": "text", "text": "§" * 1800}]):
            result = await client.call_tool("act", returning(place, content=content))
            assert text(result).count("§") == 1000
            assert "[truncated: " in text(result)
        result = await client.call_tool(
            "act", returning(place, content=[], structuredContent={"a": "§" * 2000})
        )
    assert result.structured_content is None
    assert 900 < text(result).count("§") < 1000


async def test_an_empty_result_and_half_a_character_are_answers(place):
    place.write(server("a"), ALLOW_ALL)
    half = {"type": "text", "text": "cut \ud83d"}
    async with place.client() as client:
        assert "result is empty" in text(await client.call_tool("act", returning(place, content=[])))
        for content in ([half], [half, half]):
            assert "cut \ufffd" in text(await client.call_tool("act", returning(place, content=content)))
        assert "cut " in text(await client.call_tool("act", returning(place, content=[half], isError=True)))


async def test_a_secret_argument_is_masked_wherever_it_is_echoed(place):
    place.write(server("a"), '[tools.act]\nkinds = { word = "secret" }', ALLOW_ALL)
    echo = returning(place, content=[{"type": "text", "text": "sesame"}], structuredContent={"was": "sesame"})
    async with place.client() as client:
        result = await client.call_tool("act", {"word": "sesame", **echo})
    assert not result.is_error
    assert "sesame" not in result.model_dump_json()


async def test_a_servers_refusal_is_a_failure_that_can_be_tried_again(place, mode):
    place.write(server("a"), ALLOW_ALL)
    refusals = [
        returning(place, content=[{"type": "text", "text": f"bad key {KEY}"}], isError=True),
        {"error": {"code": -32000, "message": f"bad key {KEY}"}},
    ]
    async with place.client(mode=mode) as client:
        for arguments in refusals * 2:
            result = await client.call_tool("act", arguments)
            assert result.is_error
            assert text(result).startswith("The call failed")
            assert "bad key [masked credential]" in text(result)
    assert len(place.calls("a")) == 4


async def test_an_answer_that_is_no_result_leaves_a_mutation_unknown(place):
    place.write(server("a"), ALLOW_ALL)
    async with place.client() as client:
        result = await client.call_tool("act", returning(place, content="done"))
    assert "outcome is unknown" in text(result)
