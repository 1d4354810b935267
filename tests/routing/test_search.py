import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.routing.catalogues import fillers, gate_with, made, names, reader, tools_of
from toolsluice import Tool, User
from toolsluice.errors import GateError
from toolsluice.routing import router
from toolsluice.tools.export import FORMATS, aliases, export

TWINS = [reader("north", "Read the forecast."), reader("south", "Read the forecast.")]


def found(tools, request, **options):
    return names(gate_with(tools).session().search(request, **options))


@pytest.mark.parametrize(
    "field",
    [
        {"zebra": {"type": "string"}},
        {"x": {"description": "A zebra."}},
        {"x": {"enum": [1, "zebra"]}},
        {"x": {"type": "array", "items": {"properties": {"zebraId": True}}}},
    ],
)
def test_a_parameter_finds_its_tool(field):
    wanted = Tool.from_schema("t", "", {"type": "object", "properties": field}, lambda **_: None)
    assert found([*fillers(5), wanted], "zebras")[0] == "t"


@pytest.mark.parametrize("metadata", [{"owner": "zebra"}, {"examples": ["count the zebras"]}])
def test_an_owner_or_an_example_finds_its_tool(metadata):
    assert found([*fillers(5), reader("t", "", **metadata)], "zebra")[0] == "t"


def test_a_when_not_to_call_example_turns_away_only_its_own_kind_of_request():
    examples = [{"request": "weather in Paris in 1990"}, {"request": "explain the climate"}]
    tools = [reader("weather", "The weather now.", examples=examples), reader("archive", "Past weather.")]
    assert found(tools, "the weather in Paris in 1990") == ["archive"]
    assert found(tools, "the weather in Paris")[0] == "weather"
    assert found(tools, "explain the climate") == []


def test_a_description_from_the_policy_is_the_one_searched(tmp_path):
    gate = gate_with([*fillers(3), reader("t", "Horses.")], '[tools.t]\ndescription = "Zebras."', tmp_path)
    assert (gate.session().search("zebra")[0].description, gate.session().search("horse")) == ("Zebras.", [])


@pytest.mark.parametrize("name", ["the", "a.b-c", "Wipe", "delete_all", "_", "7", "x" * 128])
def test_an_exact_name_always_comes_first(name):
    tools = [reader("wipe", f"Not {name}. " * 9), *fillers(30), made(name, "Something else.")]
    for written in (name, f" `{name}`\n", aliases([name])[name]):
        assert found(tools, written)[0] == name


def test_names_inside_a_request_come_first_unless_they_are_plain_words():
    tools = tools_of("shop")
    assert found(tools, "What do DELETE_ACCOUNT and getWeather do?")[:2] == ["delete_account", "getWeather"]
    assert "refund" not in found(tools, "show the refund")


def test_a_search_gives_from_three_to_its_limit():
    tools = [*fillers(20), reader("zebra", ""), made("launch", "")]
    assert [len(found(tools, request)) for request in ("zebra", "gauge")] == [3, 8]
    assert [len(found(tools, "gauge", limit=limit)) for limit in (1, 10, 99)] == [1, 10, 20]
    assert found(tools[-2:], "zebra") == ["zebra"]
    assert found([], "zebra") == []


def test_a_critical_tool_is_found_only_by_a_request_for_its_action(tmp_path):
    tools = [reader("list_hosts", "List hosts."), made("retire_host", "Take one away.", tags="delete")]
    session = gate_with(tools, '[[rules]]\ndecision = "ask"\ntool = "retire_host"', tmp_path).session()
    for request in ("retire the host", "remove that host"):
        assert "retire_host" in names(session.search(request))
    for request in ("which hosts are there?", "hosts", "restart the host"):
        assert names(session.search(request)) == ["list_hosts"]
    assert "retire_host" not in found(tools, "retire_host")  # with no rule, it is hidden


def test_only_the_sessions_own_successful_calls_lift_a_tool(store_url):
    with gate_with(TWINS, store=store_url) as gate:
        session = gate.session(id="one")
        assert session.call("south", {"unknown": 1}).status == "refused"
        assert names(session.search("forecast")) == ["north", "south"]
        assert session.call("south", {}).ok
        assert names(gate.session(id="one").search("forecast")) == ["south", "north"]
        assert names(gate.session(id="two").search("forecast")) == ["north", "south"]
        assert session.search("penguins") == []


def test_a_search_goes_on_when_the_store_is_down():
    session = gate_with(TWINS).session()
    session.gate.close()
    assert names(session.search("forecast")) == ["north", "south"]


WORDS = st.lists(st.sampled_from(["order", "parcel", "stock", "delete", "show", "t0", "hidden0"]), max_size=4)
TEXTS = st.lists(WORDS.map(" ".join), min_size=1, max_size=8)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(TEXTS, TEXTS, TEXTS)
def test_a_hidden_tool_changes_no_result(shown, hidden, requests):
    tools = [(reader, made)[number % 2](f"t{number}", text) for number, text in enumerate(shown)]
    barred = [made(f"hidden{number}", text, risk="critical") for number, text in enumerate(hidden * 20)]
    alone, beside = gate_with(tools).session(), gate_with(barred + tools).session()
    for request in requests:
        assert names(beside.search(request)) == names(alone.search(request))


def test_sessions_that_differ_in_what_they_may_use_never_share_results(tmp_path):
    policy = """
        agents = { all.tools = ["*"], few.tools = ["a", "b"] }
        roles = { all.tools = ["*"], few.tools = ["b", "c"] }
        tenants = { all.tools = ["*"], few.tools = ["c", "d"] }
    """
    gate = gate_with(
        [*(reader(name, "Zebra.") for name in "abc"), made("d", "Zebra, zebra.")], policy, tmp_path
    )

    def seen(agent="all", role="all", tenant="all", mode=None, child=None):
        session = gate.session(agent, User("mei", roles=[role], tenant=tenant), mode=mode)
        return "".join(sorted(names((session.delegate(child) if child else session).search("zebra"))))

    for _ in range(2):
        assert [seen(agent="few"), seen(role="few"), seen(tenant="few")] == ["ab", "bc", "cd"]
        assert [seen(agent="few", child="all"), seen(mode="plan"), seen()] == ["ab", "abc", "abcd"]


def test_open_sessions_follow_the_registry():
    gate = gate_with(fillers(3))
    session = gate.session()
    assert session.search("zebra") == []
    gate.register(reader("t", "Zebras."))
    assert names(session.search("zebra"))[0] == "t"
    gate.register(reader("t", "Horses."), replace=True)
    assert (session.search("zebra"), names(session.search("horse"))[0]) == ([], "t")
    assert names(session.with_tools([reader("own", "Zebras.")]).search("zebra"))[0] == "own"
    assert session.search("zebra") == []


def test_the_index_is_built_once_for_all_sessions_and_threads(monkeypatch):
    built = []
    for name in ("Entry", "Catalogue"):
        real = getattr(router, name)
        monkeypatch.setattr(router, name, lambda *given, real=real: built.append(real) or real(*given))
    gate = gate_with(fillers(50))
    assert built == []
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: names(gate.session(user=f"u{n}").search("gauge 7")), range(16))
        assert {result[0] for result in results} == {"sensor_7"}
    gate.session().with_tools([]).search("gauge")
    assert len(built) == 50 + 1
    gate.register(reader("t", "Zebras."))
    gate.session().search("zebra")
    assert len(built) == 51 + 2


def test_rare_and_common_words_both_count_among_thousands_of_tools():
    tools = [*fillers(2000), reader("a", "Zebra herd."), reader("b", "Zebra gauge.")]
    assert found(tools, "zebra gauge")[:2] == ["b", "a"]


def test_a_request_that_shares_a_thousand_words_with_one_tool_finds_it():
    words = " ".join(chr(0x4E00 + number) + chr(0x6000 + number) for number in range(1000))
    assert found([reader("first", ""), reader("t", words * 50), reader("last", "")], words)[0] == "t"


@pytest.mark.parametrize("noise", ["\0\ud800\ufeff", "(*[\\", "x" * 5_000_000, "-. " * 100_000], ids=len)
def test_noise_at_either_end_of_a_request_does_no_harm(noise):
    for request in (f"{noise} weather", f"weather {noise}"):
        assert found(tools_of("shop"), request)[0] == "getWeather"


def test_accents_and_case_do_not_matter():
    assert found([*fillers(3), reader("t", "Résumé")], "RESUME")[0] == "t"


@pytest.mark.parametrize(("query", "limit"), [(None, 8), (b"x", 8), ("x", 0), ("x", "3"), ("x", True)])
def test_a_wrong_argument_is_named(query, limit):
    with pytest.raises(GateError, match=r"takes text|limit must be"):
        gate_with(TWINS).session().search(query, limit)


@pytest.mark.parametrize("form", FORMATS)
def test_a_query_narrows_the_export(form):
    session = gate_with([*fillers(600), *tools_of("shop")]).session()
    shown = session.tools(format=form, query="weather")
    assert shown == export(session.search("weather"), form).tools
    assert "getWeather" in json.dumps(shown)
    assert session.tools(format=form, query="penguins") == []


def test_keyword_search_needs_nothing_heavy():
    script = (
        "import sys, toolsluice\n"
        "session = toolsluice.Gate(store='memory').session()\n"
        "assert 'toolsluice.routing' not in sys.modules\n"
        "session.search('x')\n"
        "assert not {'numpy', 'onnxruntime', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
