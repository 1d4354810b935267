import sqlite3
from contextlib import closing

import pytest

from tests.cli.project import APP

NEED_A_STORE = [
    *("approvals list", "approvals approve a", "grants list", "policy suggest", "policy show a"),
    *(
        "policy test --replay",
        "audit show",
        "audit verify",
        "audit export",
        "audit checkpoint",
        "audit prune",
    ),
]


@pytest.mark.parametrize("command", NEED_A_STORE)
def test_a_mistyped_store_is_not_created(project, command):
    project.policy('store = "sqlite:///dtaa/gate.db"')
    assert f"There is no store in {project.folder}/dtaa/gate.db" in project.error(*command.split())
    assert not (project.folder / "dtaa").exists()


def test_someone_elses_database_is_left_alone(project):
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE audit (id)")
    before = (project.folder / "shop.db").read_bytes()
    project.policy('store = "sqlite:///shop.db"')
    assert "There is no store" in project.error("approvals", "list")
    assert (project.folder / "shop.db").read_bytes() == before


@pytest.mark.usefixtures("any_store")
def test_an_empty_database_is_not_a_whole_log(project):
    assert "There is no store" in project.error("audit", "verify")


def test_the_applications_own_store_is_found_through_it(project):
    project.write("shop_app.py", "from toolsluice import Gate\ngate = Gate(store='sqlite:///own.db')")
    project.start().session().add_user_message("hello")
    assert project.json("audit", "show", *APP)[0]["text"] == "hello"


@pytest.mark.parametrize(
    ("source", "app", "cause"),
    [
        ("", "absent:gate", "No module named 'absent'"),
        ("", "shop_app.py:gate", "not a file"),
        ("", "src/shop_app:gate", "not a file"),
        ("", ":gate", "name a module"),
        ("gate = 1", "shop_app", '"gate" is a int, not a Gate'),
        ("from toolsluice import Gate\ndoor = Gate(store='memory')", "shop_app:gate", "mean shop_app:door?"),
        ("\n1 / 0", "shop_app:gate", "shop_app.py, line 2: ZeroDivisionError"),
        ("def f(:", "shop_app:gate", "SyntaxError"),
        ("raise SystemExit(0)", "shop_app:gate", "exits when imported"),
        ("import toolsluice\ntoolsluice.Gate(policy='x')", "shop_app", "line 2: x: cannot read the policy"),
    ],
)
def test_a_broken_application_gets_a_message(project, source, app, cause):
    project.write("shop_app.py", source)
    assert cause in project.error("tools", "list", "--app", app)


def test_an_application_answers_only_under_its_own_policy(project):
    project.write("other.toml", "")
    project.cli("approvals", "list", *APP, "--policy", "./toolsluice.toml")
    assert "leave out --policy" in project.error("approvals", "list", *APP, "--policy", "other.toml")


def test_an_application_that_gets_its_tools_later_is_not_held_to_them(project):
    project.policy('[[rules]]\ndecision = "deny"\ntool = "later"')
    project.write(
        "shop_app.py", "from toolsluice import Gate\ngate = Gate([], 'toolsluice.toml', partial=True)"
    )
    assert project.json("check", "later", *APP)[0]["code"] == "denied"


def test_a_missing_policy_is_named(project):
    assert "absent.toml: cannot read" in project.error("audit", "show", "--policy", "absent.toml")
    (project.folder / "toolsluice.toml").unlink()
    assert "There is no toolsluice.toml" in project.error("check", "Bash")
