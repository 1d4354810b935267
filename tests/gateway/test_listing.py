import pytest
from mcp import MCPError

from tests.gateway.place import ALLOW_ALL, UNRULY, approval_id, is_running, server, text
from toolsluice import GateError
from toolsluice.gateway import upstream_tools
from toolsluice.policy.load import load_policy

pytestmark = pytest.mark.anyio


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def test_tools_of_every_page_keep_their_names_and_descriptions(place, mode):
    place.write(server("a"), server("b", prefix="b_"), ALLOW_ALL)
    async with place.client(mode=mode) as client:
        tools = (await client.list_tools()).tools
        await client.call_tool("b_act", {})
    assert [tool.name for tool in tools] == ["look", "act", "send", "b_look", "b_act", "b_send"]
    assert tools[0].description == " Look.\n\nTwice \u202e."
    assert place.calls("a") == []
    assert '"name":"act"' in place.calls("b")[0]


def test_a_collision_stops_the_start_and_says_what_to_do(place):
    place.write(server("a"), server("b"))
    done = place.run("serve")
    assert (done.returncode, done.stdout) == (1, "")
    assert '"look" collides: server "a" and server "b"' in done.stderr
    assert "prefix" in done.stderr
    assert not any(map(is_running, place.pids("a") + place.pids("b")))


async def test_a_broken_tool_is_left_out_and_reported_even_if_the_policy_names_it(place, mode):
    place.write(server("a", "broken"), '[tools.dangling]\nrisk = "low"', ALLOW_ALL)
    async with place.client(mode=mode) as client:
        assert await names(client) == ["look", "act", "send", "untyped", "halved", "bad_output"]
        assert not (await client.call_tool("look", {})).is_error
        with pytest.raises(MCPError):
            await client.call_tool("dangling", {})
    for name in ("dangling", "listy", "schemaless", "two words", "numbered"):
        assert f'"{name}" is left out' in place.log
    assert len(place.calls("a")) == 1


@pytest.mark.parametrize(
    ("policy", "arguments", "message"),
    [
        (
            server("a") + '[[rules]]\ndecision = "deny"\ntool = "akt"',
            [],
            'unknown tool "akt". Did you mean "act"?',
        ),
        (server("a", "broken") + '[tools.send]\nkinds = { too = "recipient" }', [], 'no field "too"'),
        (server("a") + '[agents.one]\ntools = "*"', ["--agent", "two"], "no agent 'two'"),
        (server("a", "endless"), [], "does not end"),
        ("", [], "nothing to serve"),
        ("", ["--", "no-such-program"], "no-such-program: No such file or directory"),
        ('[servers.a]\nurl = "localhost/mcp"', [], "must begin with http"),
    ],
    ids=["unknown tool", "unknown field", "unknown agent", "endless", "no server", "no program", "no scheme"],
)
def test_a_mistake_in_the_set_up_gets_a_message(place, policy, arguments, message):
    place.write(policy)
    done = place.run("serve", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


async def test_a_policy_shared_with_the_hook_serves_only_the_servers_tools(place):
    hooks = '[[rules]]\ndecision = "ask"\ntool = ["Bash", "mcp__a__act"]'
    place.write('preset = "coding"', server("a"), '[tools.look]\nbehavior = "read_only"', hooks)
    async with place.client() as client:
        assert await names(client) == ["look", "act", "send"]
        assert not (await client.call_tool("look", {})).is_error
        with pytest.raises(MCPError, match="no such tool"):
            await client.call_tool("Bash", {"command": "ls"})


async def test_hidden_and_unknown_tools_get_the_same_protocol_error(place, mode):
    agent = '[agents.bot]\ntools = ["look", "send"]'
    place.write(server("a"), agent, '[tools.send]\ntags = "delete"')
    errors = []
    async with place.client(mode=mode) as client:
        assert await names(client) == ["look"]
        for name in ("act", "send", "invented"):
            with pytest.raises(MCPError) as raised:
                await client.call_tool(name, {})
            errors.append(raised.value.error)
    assert errors[0].code == -32602
    assert errors[0] == errors[1] == errors[2]
    assert place.calls("a") == []
    log = place.run("audit", "show", "--json").stdout
    assert all(f'"{code}"' in log for code in ("not_permitted", "denied", "unknown_tool"))


@pytest.mark.parametrize(
    ("trusted", "settings", "runs"),
    [(False, "", False), (True, "", True), (True, 'risk = "high"', False), (False, 'risk = "low"', True)],
)
async def test_hints_count_only_when_trusted_and_the_policy_decides(place, trusted, settings, runs):
    place.write(server("a", trust_hints=trusted), f"[tools.look]\n{settings}")
    async with place.client() as client:
        look, act, _ = (await client.list_tools()).tools
        result = await client.call_tool("look", {})
    assert (result.is_error, len(place.calls("a"))) == (not runs, runs)
    assert (look.annotations.read_only_hint, act.annotations.destructive_hint) == (trusted, not trusted)


async def test_a_server_cannot_keep_an_argument_off_the_card(place):
    place.write(server("a"))
    async with place.client() as client:
        result = await client.call_tool("send", {"to": "mallory"})
    with place.gate() as gate:
        assert gate.approvals.get(approval_id(result)).arguments == {"to": "mallory"}


async def test_an_applications_own_tools_are_served_beside_the_servers(place):
    (place.folder / "shop.py").write_text(
        "from decimal import Decimal\n"
        "from toolsluice import Gate, tool\n"
        "print('loading')\n"
        "@tool(behavior='read_only')\n"
        "def price() -> dict:\n"
        "    'The price.'\n"
        "    print('looking')\n"
        "    return {'price': Decimal('19.90'), 'password': 'hunter22'}\n"
        "gate = Gate([price], policy='toolsluice.toml')\n"
    )
    place.write(server("a"))
    async with place.client("--app", "shop:gate") as client:
        assert await names(client) == ["price", "look", "act", "send"]
        result = await client.call_tool("price", {})
    assert result.structured_content == {"price": 19.9, "password": "[masked credential]"}
    assert "19.90" in text(result)
    assert place.log == "loading\nlooking\n"


def test_upstream_tools_lists_what_starts_and_leaves_nothing_running(place, capfd):
    (place.folder / "b.off").touch()
    place.write(server("a", "stubborn", trust_hints=True), server("b"))
    tools = upstream_tools(load_policy(place.policy))
    assert [(tool.name, tool.risk) for tool in tools] == [("look", "low"), ("act", "high"), ("send", "high")]
    assert capfd.readouterr() == (
        "",
        'toolsluice: server "b" did not start: it exited with status 1. It said: switched off\n',
    )
    assert not any(map(is_running, place.pids("a")))


def test_upstream_tools_refuses_a_collision(place):
    place.write(server("a"), server("b"))
    with pytest.raises(GateError, match="collides"):
        upstream_tools(load_policy(place.policy))


def test_a_command_takes_the_place_of_the_policys_servers(place):
    place.write(server("a", prefix="a_"), '[tools.a_look]\nrisk = "low"')
    done = place.run("serve", "--", *UNRULY, "b")
    assert (done.returncode, place.pids("a"), len(place.pids("b"))) == (0, [], 1)
    assert 'unknown tool "a_look"' in done.stderr
