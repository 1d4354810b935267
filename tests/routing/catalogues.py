"""Small catalogues, and the requests that go with them, from the TOML files beside this one."""

import tomllib
from pathlib import Path

import pytest

from toolsluice import Gate, Tool


def made(name, description, *fields, **metadata):
    schema = {"type": "object", "properties": {field: {"type": "string"} for field in fields}}
    return Tool.from_schema(name, description, schema, lambda **arguments: "done", **metadata)


def reader(name, description, *fields, **metadata):
    return made(name, description, *fields, behavior="read_only", **metadata)


def data(name):
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def tools_of(name, *, declared=True):
    """Without `declared`, they have no metadata, and so are all `high`."""
    return [
        (reader if declared and "reads" in table else made)(tool, table.get("reads") or table["changes"])
        for tool, table in data(name)["tools"].items()
    ]


def requests_of(name):
    return [pytest.param(name, case, id=case["say"]) for case in data(name)["requests"]]


def fillers(count):
    return [reader(f"sensor_{number}", f"Reading of gauge {number}.") for number in range(count)]


def gate_with(tools, policy="", folder=None, store="memory"):
    if not policy:
        return Gate(tools, store=store)
    (folder / "toolsluice.toml").write_text(policy, encoding="utf-8")
    return Gate(tools, folder / "toolsluice.toml", store, partial=True)


def names(tools):
    return [tool.name for tool in tools]


def check(session, case):
    """`find` are among the first three and `never` nowhere. With neither key, nothing is found."""
    found = names(session.search(case["say"]))
    assert set(case.get("find", ())) <= set(found[:3]), found
    assert not set(case.get("never", ())) & set(found), found
    assert "find" in case or "never" in case or not found, found
