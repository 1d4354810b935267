import json

import pytest

from tests.cli.project import APP
from toolsluice.tools.export import FORMATS

POLICY = '[agents.clerk]\ntools = ["query", "update", "erase"]\n[tools.update]\ntags = "orders"'


def test_an_agents_list_leaves_out_what_it_could_never_run(project):
    project.policy(POLICY)
    assert [tool["id"] for tool in project.json("tools", "list", *APP)] == [
        "query",
        "update",
        "mail",
        "erase",
    ]
    assert project.cli("tools", "list", "--agent", "clerk", *APP).out.splitlines() == [
        "NAME    RISK  BEHAVIOR   TAGS    DESCRIPTION",
        "query   low   read_only  -       Look up an order.",
        "update  high  mutation   orders  Change an order's status.",
    ]


@pytest.mark.parametrize("form", FORMATS)
def test_an_export_is_what_the_session_gives(project, form):
    expected = project.start(POLICY).session().tools(form)
    command = ("tools", "export", "--format", form, "--agent", "clerk", *APP)
    assert json.loads(project.cli(*command).out) == project.json(*command) == expected


def test_notes_on_an_export_stay_out_of_it(project):
    source = (
        "from toolsluice import *\n@tool\ndef tag(labels: dict[str, str]):\n 'Tag it.'\ngate = Gate([tag])"
    )
    project.write("shop_app.py", source)
    ran = project.cli("tools", "export", *APP)
    assert json.loads(ran.out)[0]["function"]["name"] == "tag"
    assert ran.err.startswith("tag: not strict")


def test_an_export_that_would_not_be_whole_is_refused(project):
    project.policy(POLICY)
    assert "Give --app" in project.error("tools", "export")
    project.policy('[servers.gone]\ncommand = ["./not-installed"]')
    assert '"gone" gave no tools' in project.error("tools", "export", *APP)
