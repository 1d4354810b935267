import tomllib
from pathlib import Path

import pytest

from tests.vetting.stock import made
from toolsluice import Tool
from toolsluice.vetting.lint import lint

CASES = tomllib.loads(Path(__file__).with_name("lint_cases.toml").read_text(encoding="utf-8"))["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(list(case.values())))
def test_each_fault_is_found_and_nothing_else(case):
    field = {case.get("argument", "reason"): {"type": "string", "description": case.get("field", "")}}
    tool = made(case.get("name", "cancel_order"), case.get("description", "Cancel an unpaid order."), **field)
    assert " ".join(remark.kind for remark in lint([tool])) == case["kind"]


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [("get_user", "fetchUser", True), ("list_files", "files.list", True),
     ("send_mail", "send_mai1", True), ("csv_to_json", "json_to_csv", False)],
)  # fmt: skip
def test_look_alike_names(one, other, alike):
    assert bool(lint([made(one, "Works on apples."), made(other, "Works on pears.")])) == alike


def test_a_crowd_of_twins_gets_one_remark_each():
    assert len(lint([made(f"order_{number}") for number in range(300)])) == 299


def test_many_parameters_and_a_schema_that_refers_to_itself():
    fields = {f"f{number}": {"$ref": "#"} for number in range(60)}
    tool = Tool.from_schema("plant_tree", "Put a tree in the ground.", {"properties": fields}, lambda **_: 0)
    assert [remark.kind for remark in lint([tool])] == ["too-many-parameters"]


def test_the_command_fails_on_a_remark_that_is_not_ignored(project):
    app = ("tools", "lint", "--app", "shop_app:gate")
    project.write(
        "shop_app.py", (project.folder / "shop_app.py").read_text().replace("Send a mail.", "Mail.")
    )
    assert [one["id"] for one in project.json(*app, code=1)] == ["vague-description:mail"]
    assert project.json(*app, "--ignore", "vague-*") == []
