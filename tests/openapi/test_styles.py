import tomllib
from pathlib import Path

import pytest

CASES = tomllib.loads(Path(__file__).with_name("styles.toml").read_text())["cases"]


def spec_of(*parameters, path="/p", **operation):
    return {
        "openapi": "3.1.0",
        "paths": {path: {"post": {"operationId": "op", "parameters": parameters, **operation}}},
    }


def parameter(place, name="c", **more):
    return {"name": name, "in": place, "schema": {}, **more}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['in']}-{case['style']}-{case['explode']}")
def test_each_style_is_written_as_the_standard_shows(api, connect, case):
    place = case["in"]
    one = parameter(place, style=case["style"], explode=case["explode"])
    session = connect(spec_of(one, path="/p/{c}" if place == "path" else "/p"))
    for value in ("blue", ["blue", "black"], {"R": 1, "G": 2}):
        session.call("op", {"c": value})
    part = {
        "path": lambda request: request.scope["raw_path"].decode(),
        "query": lambda request: request.url.query,
        "header": lambda request: request.headers["c"],
        "cookie": lambda request: request.headers["cookie"],
    }[place]
    assert list(map(part, api.seen)) == case["sent"]


def test_scalars_are_spelt_as_in_json_and_null_is_left_out(api, connect):
    session = connect(spec_of(*(parameter("query", name) for name in "abcd")))
    session.call("op", '{"a": true, "b": 19.90, "c": 1e21, "d": null}')
    assert api.seen[0].url.query == "a=true&b=19.90&c=1000000000000000000000"


def test_a_parameter_may_be_json(api, connect):
    one = {"name": "c", "in": "query", "content": {"application/json": {"schema": {}}}}
    connect(spec_of(one)).call("op", {"c": {"a": [1]}})
    assert api.seen[0].query_params["c"] == '{"a": [1]}'


@pytest.mark.parametrize(
    ("settings", "value"),
    [
        ({}, {"limit": 1000}),
        ({}, {"Tenant": "other"}),
        ({}, {"_method": "DELETE"}),
        ({}, [[1]]),
        ({"explode": False}, ["a,b"]),
        ({"style": "deepObject"}, {"a][b": 1}),
    ],
)
def test_a_value_cannot_pass_for_another_parameter_or_item(api, connect, settings, value):
    spec = spec_of(parameter("query", **settings), parameter("query", "limit"))
    assert connect(spec, url=f"{api.url}?tenant=mine").call("op", {"c": value}).code == "check_failed"
    assert api.seen == []


def test_slashes_pass_only_where_the_spec_allows_them_and_never_upwards(api, connect):
    session = connect(spec_of(parameter("path", allowReserved=True), path="/p/{c}"))
    for value in ("a/b.txt", "a/../../me", "/a", "a//b", "a/./b"):
        session.call("op", {"c": value})
    assert [request.scope["raw_path"] for request in api.seen] == [b"/p/a%2Fb.txt"]


def test_a_model_is_offered_no_credential_and_no_header_that_steers(connect):
    names = (
        "Host",
        "Authorization",
        "X-HTTP-Method-Override",
        "X-Api-Key",
        "X-Tenant",
        "Idempotency-Key",
        "X-Fine",
    )
    session = connect(spec_of(*(parameter("header", name) for name in names)), headers={"x-tenant": "mine"})
    assert list(session.find("op").input_schema["properties"]) == ["X-Fine"]


def test_an_argument_may_have_the_name_of_an_injected_value(api, connect):
    connect(spec_of(parameter("query", "idempotency_key"))).call("op", {"query_idempotency_key": "k"})
    assert api.seen[0].url.query == "idempotency_key=k"
    assert api.seen[0].headers["idempotency-key"] != "k"


@pytest.mark.parametrize(
    ("media", "content", "body", "sent"),
    [
        ("application/merge-patch+json", {"schema": {"type": "object"}}, {"a": None}, b'{"a": null}'),
        ("application/json", {"schema": {"type": "array"}}, [1], b"[1]"),
        ("text/csv", {}, "a,好", "a,好".encode()),
        ("image/png", {}, "data:image/png;base64,AP8=", b"\0\xff"),
        ("application/x-www-form-urlencoded", {}, {"a": {"b": 1}}, b"a=%7B%22b%22%3A%201%7D"),
        (
            "application/x-www-form-urlencoded",
            {
                "schema": {"properties": {"a": {}}, "additionalProperties": True},
                "encoding": {"a": {"style": "deepObject"}},
            },
            {"a": {"b": [1]}},
            b"a%5Bb%5D%5B0%5D=1",
        ),
    ],
)
def test_a_body_that_has_no_plain_fields_is_one_argument(api, connect, media, content, body, sent):
    connect(spec_of(requestBody={"content": {media: content}})).call("op", {"body": body})
    assert (api.seen[0].headers["content-type"], api.seen[0].sent) == (media, sent)
