from __future__ import annotations

import datetime
import enum
import functools
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from toolsluice.errors import Refusal, RegistryError
from toolsluice.tools.fields import replace_at, values_at
from toolsluice.tools.function import tool
from toolsluice.tools.injected import Injected
from toolsluice.tools.kinds import Amount, Date, Recipient, Secret, Sensitive, Shell, Url, WritePath
from toolsluice.tools.limits import Limits
from toolsluice.tools.tool import InvalidOutput, Tool
from toolsluice.user import User


def today():
    return datetime.datetime(2026, 3, 2, 9, tzinfo=datetime.UTC)


def bind(subject, raw):
    bound = subject.bind(subject.validate(raw, Limits()).arguments, today)
    assert subject.bind(bound, today) == bound
    return bound


def call(subject, raw, hook=None, **supplied):
    return (hook or subject.handler).prepare(subject.to_python(bind(subject, raw)), supplied)()


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    model_config = ConfigDict(strict=True)
    price: Annotated[Amount, Field(gt=0, le=500)]
    colour: Colour = Colour.RED
    due: Date | None = None


@tool
def order(lines: list[Line], user: Injected[User], note: str = "none", extra: dict | None = None):
    """Place an order.

    Args:
        note: Printed on
            the parcel.
    """
    return lines, user, note, extra


def test_the_schema_is_what_the_model_needs_and_no_more():
    assert order.description == "Place an order."
    assert order.input_schema["properties"].keys() == {"lines", "note", "extra"}
    assert order.input_schema["properties"]["note"]["description"] == "Printed on the parcel."
    assert "title" not in str(order.input_schema)
    assert "toolsluice" not in str(order.input_schema)
    assert order.kinds == {"lines.price": "amount", "lines.due": "date"}
    assert (order.behavior, order.risk, order.timeout) == ("mutation", "high", 60.0)


def test_money_stays_exact_and_dates_become_absolute():
    raw = '{"lines": [{"price": "19.90", "due": "tomorrow"}, '
    raw += '{"price": 0.1000000000000000000001, "colour": "red"}], '
    raw += '"extra": {"x": 1.50}}'
    assert bind(order, raw)["lines"][0] == {"price": Decimal("19.90"), "due": "2026-03-03"}
    lines, user, note, extra = call(order, raw, user=User("mei"))
    assert [str(line.price) for line in lines] == ["19.90", "0.1000000000000000000001"]
    assert (lines[0].due, user.id, note, type(extra["x"])) == (
        datetime.date(2026, 3, 3),
        "mei",
        "none",
        float,
    )


@pytest.mark.parametrize("price", ["500.01", 500.01, "0", "1e2", "$5", "NaN", True, "５"])
def test_bounds_hold_for_numbers_and_text(price):
    with pytest.raises(Refusal, match="price"):
        bind(order, {"lines": [{"price": price}]})


def test_an_unclear_date_goes_back_as_a_question():
    with pytest.raises(Refusal, match="ask the user"):
        bind(order, {"lines": [{"price": 1, "due": "soon"}]})


def test_text_that_may_be_a_word_is_never_read_as_a_date_or_number():
    @tool
    def remind(when: datetime.date | Literal["never"], code: Decimal | str):
        return when, code

    assert call(remind, {"when": "never", "code": "A1"}) == ("never", "A1")
    assert call(remind, {"when": "2026-01-01", "code": "007"}) == (datetime.date(2026, 1, 1), "007")


def test_a_decimal_in_one_branch_leaves_the_text_of_another_alone():
    class Price(BaseModel):
        value: Decimal

    class Code(BaseModel):
        value: str

    @tool
    def put(item: Price | Code): ...

    assert bind(put, {"item": {"value": "007"}}) == {"item": {"value": "007"}}


def test_the_model_cannot_set_an_injected_value_and_a_missing_one_refuses():
    with pytest.raises(Refusal, match="user: unknown field"):
        bind(order, {"lines": [], "user": "root"})
    for supplied in ({}, {"user": None}):
        with pytest.raises(Refusal) as caught:
            call(order, {"lines": []}, **supplied)
        assert (caught.value.code, "user=" in caught.value.cause) == ("unavailable", True)


def test_injected_is_seen_through_optional_and_unimported_types():
    @tool
    def query(who: Injected[User], db: Injected[Missing], tenant: Injected[str] | None = None):  # noqa: F821
        return who, db, tenant

    assert query.input_schema["properties"] == {}
    assert query.handler.needs == {"user", "db"}
    assert call(query, "", user="u", db="d") == ("u", "d", None)


def test_an_open_schema_cannot_stand_in_for_an_injected_value():
    def handler(tenant: Injected[str] = "own", **arguments):
        return tenant

    subject = Tool.from_schema("t", "", {"type": "object", "additionalProperties": True}, handler)
    assert call(subject, {"tenant": "other"}) == "own"


def test_kinds_are_found_at_any_depth():
    class Login(BaseModel):
        password: SecretStr
        pin: Annotated[str, Secret]

    @dataclass
    class Step:
        run: Shell

    @tool
    def send(
        to: list[Recipient] | None,
        links: dict[str, Url],
        login: Login,
        steps: list[Step],
        age: Annotated[int, Sensitive],
        token: Secret = "hunter2",
    ):
        return token

    assert send.kinds == {
        "to": "recipient",
        "links.*": "url",
        "login.password": "secret",
        "login.pin": "secret",
        "steps.run": "shell",
        "age": "sensitive",
        "token": "secret",
    }
    raw = {"to": None, "links": {}, "login": {"password": "a", "pin": "b"}, "steps": [], "age": 1}
    assert "hunter2" not in f"{send.input_schema} {bind(send, raw)}"
    assert call(send, raw) == "hunter2"


def test_rules_see_a_nested_default_that_has_an_effect():
    class Target(BaseModel):
        path: WritePath = "/etc/app.conf"
        label: str = "x"

    @tool
    def save(targets: list[Target], main: Target = Target()):  # noqa: B008
        return targets

    bound = bind(save, {"targets": [{}]})
    assert bound["targets"] == [{"path": "/etc/app.conf"}]
    assert bound["main"]["path"] == "/etc/app.conf"


def test_a_failing_validator_refuses_without_quoting_a_secret():
    class Login(BaseModel):
        pin: Secret

        @field_validator("pin")
        @classmethod
        def never(cls, value):
            raise ValueError(f"{value} is weak")

    @tool
    def enter(login: Login): ...

    with pytest.raises(Refusal, match=r"login\.pin") as caught:
        call(enter, {"login": {"pin": "hunter2"}})
    assert "hunter2" not in caught.value.message


def test_python_values_are_fresh():
    bound = bind(order, {"lines": [], "extra": {"a": [1]}})
    order.to_python(bound)["extra"]["a"].append(2)
    assert bound["extra"] == {"a": [1]}


def test_hooks_take_what_they_name():
    @tool
    def move(to: str, user: Injected[User], speed: int = 3): ...

    @move.check
    def rule(speed, user, db: Injected[object]):
        return speed, user, db

    @move.undo
    def back(result, preview, **rest):
        return result, preview, rest

    assert call(move, {"to": "a"}, move.checks[0], user="u", db="d") == (3, "u", "d")
    undone = call(move, {"to": "a"}, move.undoer, user="u", result=1, preview=2)
    assert undone == (1, 2, {"to": "a", "speed": 3, "user": "u"})
    with pytest.raises(RegistryError, match='"result"'):
        move.preview(lambda result: None)


def test_async_is_seen_through_partials_and_objects():
    class Fetch:
        async def __call__(self, a: int, b: int): ...

    subject = tool(functools.partial(Fetch(), b=1), name="fetch")
    assert subject.handler.is_async
    assert list(subject.input_schema["properties"]) == ["a"]


def test_a_method_and_its_hooks_bind_to_the_instance():
    class Service:
        def __init__(self, base):
            self.base = base

        @tool
        def add(self, n: int) -> int:
            return self.base + n

        @add.preview
        def show(self, n):
            return self.base, n

    one, two = Service(1).add, Service(2).add.replace(risk="low")
    two.verify()
    assert (one(1), call(two, {"n": 1}), call(two, {"n": 1}, two.previewer)) == (2, 3, (2, 1))
    with pytest.raises(RegistryError, match="instance"):
        Service.add.verify()


def test_a_copy_keeps_up_with_hooks_added_to_its_original():
    @tool(tags="Payment")
    def pay(to: str, sum: Amount): ...

    copy = pay.replace(kinds={"to": "recipient"}, version=2)
    pay.check(lambda to: None)
    assert (len(copy.checks), copy.risk, copy.kinds) == (1, "critical", {"sum": "amount", "to": "recipient"})
    assert copy.fingerprint != pay.fingerprint == pay.replace(owner="x").fingerprint
    with pytest.raises(AttributeError):
        pay.risk = "low"


@pytest.mark.parametrize(
    "metadata",
    [
        {"behaviour": "read_only"},
        {"behavior": "readonly"},
        {"name": "a b"},
        {"timeout": 0},
        {"key": "missing"},
        {"kinds": {"missing": "url"}},
        {"kinds": {"to.inner": "url"}},
        {"kinds": {"to": "url"}},
        {"kinds": {"n": "shell"}},
        {"examples": [{"request": "Send", "arguments": {}}]},
    ],
    ids=str,
)
def test_bad_metadata_fails_at_definition(metadata):
    def send(to: Recipient, n: int = 1): ...

    with pytest.raises(RegistryError, match="Tool '"):
        tool(**metadata)(send)


def test_a_signature_that_hides_something_fails_at_definition():
    class Tree(BaseModel):
        run: Shell
        kids: list[Tree]

    def untyped(a): ...
    def rest(**a: int): ...
    def inside(a: list[Injected[str]]): ...
    def opaque(a: subprocess.Popen): ...
    def endless(a: Tree): ...

    for function in (untyped, rest, inside, opaque, endless):
        with pytest.raises(RegistryError, match=function.__name__):
            tool(function)


def test_an_amount_reaches_a_schema_tool_in_its_declared_form():
    types = {"text": "string", "cents": "integer", "sum": "number"}
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}
    subject = Tool.from_schema("pay", "", schema, lambda **a: a, kinds=dict.fromkeys(types, "amount"))
    raw = {"text": "19.90", "cents": 5, "sum": 0.1}
    assert bind(subject, raw)["text"] == Decimal("19.90")
    assert repr(call(subject, raw)) == repr({"text": "19.90", "cents": 5, "sum": Decimal("0.1")})


def test_output_is_checked_and_restored():
    class Home(BaseModel):
        street: str

    class Person(BaseModel):
        pay: Sensitive[Decimal]
        home: Sensitive[Home]
        office: Home
        seen: datetime.datetime

    @tool
    def people() -> list[Person]: ...

    home = Home(street="a")
    value = [Person(pay=Decimal("1.50"), home=home, office=home, seen=datetime.datetime(2026, 1, 1))]
    assert people.hidden_output == {"pay", "home"}
    assert repr(people.dump(value)[0]["pay"]) == "Decimal('1.50')"
    assert people.restore(people.dump(value)) == value
    assert people.restore(["masked"]) == ["masked"]
    for bad in ([{"pay": "hunter2"}], (n for n in ()), object(), [float("nan")]):
        with pytest.raises(InvalidOutput) as caught:
            people.dump(bad)
        assert "hunter2" not in str(caught.value)


def test_marked_output_is_hidden_however_it_is_declared():
    @dataclass
    class Account:
        name: str
        token: Secret

    @tool
    def vague() -> dict: ...

    @tool
    def bare() -> Secret: ...

    @tool(output_schema={"type": "object"})
    def overridden() -> Account: ...

    assert vague.dump({"all": [Account("a", "hunter2")]}) == {"all": [{"name": "a", "token": "[hidden]"}]}
    assert [replace_at("hunter2", path, len) for path in bare.hidden_output] == [7]
    assert overridden.hidden_output == {"token"}


def test_field_paths_cross_lists_maps_and_dotted_keys():
    value = {"a.b": 1, "a": [{"b": 2}, {"b": [3]}], "m": {"k": {"x": 4}}}
    assert list(values_at(value, "a.b")) == [1, 2, 3]
    assert replace_at(value, "m.*.x", str)["m"] == {"k": {"x": "4"}}
    assert value["m"] == {"k": {"x": 4}}


def test_a_hosted_tool_imports_no_heavy_library():
    code = """
import sys
from toolsluice.tools.function import Tool
from toolsluice.tools.limits import Limits
bash = Tool.hosted("Bash", kinds={"command": "shell"})
print(bash.bind(bash.validate('{"command": "ls"}', Limits()).arguments, None))
print({"pydantic", "jsonschema_rs", "inspect", "dataclasses"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'command': 'ls'}\nset()\n"
