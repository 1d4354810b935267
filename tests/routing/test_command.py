from tests.cli.conftest import project  # noqa: F401
from tests.cli.project import APP

POLICY = '[agents.clerk]\ntools = ["query", "update"]\n[agents.guest]\ntools = []'
SEARCH = ("tools", "search", *APP, "--agent")


def test_the_command_shows_what_a_session_finds(project):  # noqa: F811
    project.policy(POLICY)
    found = project.json(*SEARCH, "clerk", "change", "the status")
    assert [tool["id"] for tool in found] == ["update", "query"]
    assert project.cli(*SEARCH, "clerk", "--limit", "1", "look up an order").out.splitlines() == [
        "NAME   RISK  BEHAVIOR   TAGS  DESCRIPTION",
        "query  low   read_only  -     Look up an order.",
    ]


def test_the_command_says_why_it_found_nothing(project):  # noqa: F811
    project.policy(POLICY)
    assert project.cli(*SEARCH, "clerk", "mail").out == "No tool fits that request.\n"
    assert project.json(*SEARCH, "clerk", "mail") == []
    assert "gives this session no tools" in project.cli(*SEARCH, "guest", "order").out
    assert "Give --app" in project.error("tools", "search", "order")
