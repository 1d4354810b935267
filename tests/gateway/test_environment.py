import json

import pytest

from tests.gateway.place import ALLOW_ALL, UNRULY, server, text
from tests.vetting.stock import entry, listing, table

pytestmark = pytest.mark.anyio

OWN = {"TOOLSLUICE_KEY": "A" * 43, "TOOLSLUICE_TOKEN": "approver-token"}


async def environment(place, *arguments, env):
    async with place.client(*arguments, env=env | OWN) as client:
        await client.call_tool("act", {"print": "saw plum-pudding"})
        return json.loads(text(await client.call_tool("act", {"environment": True})).splitlines()[1])


async def test_a_child_gets_only_what_is_named_and_its_credentials_are_masked(place):
    env = ['LOGIN = "mei:${NOTES_PAT}"', 'LEVEL = "${LOUD:-info}"', 'ZONE = "${REGION}"', 'RAW = "$${X}$$"']
    place.write(server("a"), "[servers.a.env]", *env, ALLOW_ALL)
    seen = await environment(place, env={"NOTES_PAT": "plum-pudding", "REGION": "north", "OTHER": "1"})
    named = {"LOGIN": "mei:[masked credential]", "LEVEL": "info", "ZONE": "north", "RAW": "${X}$$"}
    assert {name: seen.pop(name) for name in named} == named
    assert set(seen) <= {
        *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
        "__CF_USER_TEXT_ENCODING",  # macOS adds it
    }
    assert "[a]: saw [masked credential]" in place.log
    assert "plum-pudding" not in place.log


async def test_a_bare_command_gets_what_the_client_set_but_nothing_of_the_gates(place):
    place.write(ALLOW_ALL)
    given = {"NOTES_KEY": "plum-pudding", "SORT_KEY": "north", "PROMPT": "${HOME} $${HOME}"}
    seen = await environment(place, "--", *UNRULY, "a", env=given)
    assert {name: seen[name] for name in given} == given | {"NOTES_KEY": "[masked credential]"}
    assert not [name for name in seen if name.startswith("TOOLSLUICE")]


@pytest.mark.parametrize(
    ("env", "why"),
    [
        ('A = "${NOT_SET_ANYWHERE}"', "the variable NOT_SET_ANYWHERE is not set"),
        ('A = "${TOOLSLUICE_KEY}"', "TOOLSLUICE_KEY is the gate's own"),
        ('TOOLSLUICE_TOKEN = "x"', "TOOLSLUICE_TOKEN is the gate's own"),
    ],
)
async def test_a_variable_that_cannot_be_given_stops_only_its_server(place, env, why):
    place.write(server("a", prefix="a_"), f"env = {{ {env} }}", server("b"))
    async with place.client(env=OWN) as client:
        assert len((await client.list_tools()).tools) == 3
    assert f'server "a" did not start: {why}' in place.log
    assert place.pids("a") == []


async def test_a_credential_in_a_definition_reaches_neither_the_model_nor_the_lock(place):
    secret = "plum-pudding/with cream"
    tool = entry("query", f"Asks postgres as {secret}.", key={"type": "string", "default": secret})
    env = 'env = { API_TOKEN = "${GIVEN}", DB_PASSWORD = "postgres" }'
    place.write(table("a", listing(place.folder, "a", tool)), env)
    async with place.client(env={"GIVEN": secret}) as client:
        [listed] = (await client.list_tools()).tools
    assert listed.description == "Asks postgres as [masked credential]."
    assert "plum" not in listed.model_dump_json() + (place.folder / "toolsluice.lock").read_text()
