"""What a command reaches without naming it: by its folder, a moved tree, or a search's expression."""

import subprocess
from random import Random

import pytest

from tests.effects.workspace import POLICY, make_workspace
from tests.services import program
from toolsluice import Gate, Tool
from toolsluice.effects.effect import Site
from toolsluice.effects.shell import analyse_command

MORE = """
[agents.default]
tools = ["*"]
[[rules]]
decision = "allow"
write = "**"
[[rules]]
decision = "allow"
tool = "run"
[[rules]]
decision = "deny"
write = "deploy/guide.md"
"""


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = make_workspace(tmp_path_factory.mktemp("reach"))
    (work / "toolsluice.toml").write_text(POLICY + MORE)
    return work


@pytest.fixture
def session(work):
    schema = {"type": "object", "properties": {"command": {}, "cwd": {"type": "string"}}}
    run = Tool.from_schema("run", "Run a command.", schema, lambda **_: None, kinds={"command": "shell"})
    return Gate([run], policy=work / "toolsluice.toml", store="memory").session(agent="default")


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ({"command": "echo x > config", "cwd": "docs"}, "allow"),
        ({"command": "echo x > config", "cwd": ".git"}, "deny"),
        ({"command": ["cat", ".env"]}, "deny"),
        ({"command": ["ls", "pwd"]}, "allow"),
        ({"command": "mv docs manual"}, "allow"),
        ({"command": "mv docs deploy"}, "deny"),
        ({"command": "cp -r docs deploy"}, "deny"),
        ({"command": "ln -s docs deploy"}, "deny"),
        ({"command": "mkdir q; echo > q/mcp.json; mv q .cursor"}, "ask"),
    ],
)
def test_a_call_is_judged_where_it_lands(session, arguments, answer):
    assert session.check("run", arguments).decision == answer


def site(work, watched=lambda effect: False):
    return Site(str(work), str(work), "/nowhere", (), watched, lambda path: False)


def test_a_command_that_starts_outside_the_workspace_is_not_harmless(work):
    outside = site(work)._replace(cwd=str(work.parent / "work-evil"))
    assert all(effect.harmless for effect in analyse_command("git log", site(work)))
    assert not all(effect.harmless for effect in analyse_command("git log", outside))


def printed(work, command):
    return subprocess.run(
        ["bash", "-c", command], cwd=work, capture_output=True, text=True
    ).stdout.splitlines()


def expression(random, depth):
    if not depth:
        tests = [
            "-name '*.py'",
            "-iname '*.MD'",
            "-path './src/*'",
            "-type d",
            "-name src",
            "-prune",
            "-size 1",
        ]
        return random.choice([*tests, "-name secrets", "-type f", "-print"])
    left, right = (expression(random, random.randrange(depth)) for _ in range(2))
    return random.choice(["{} {}", "{} -o {}", "{} -a {}", "{} , {}", "! \\( {} -o {} \\)"]).format(
        left, right
    )


def test_every_file_that_find_acts_on_is_judged(work):
    random, found = Random(4), 0
    for _ in range(100):
        search = f"find . -name .git -prune -o {expression(random, 3)} -type f"
        effects = analyse_command(f"{search} -exec cat {{}} +", site(work))
        real = {str(work / name) for name in printed(work, f"{search.replace('-print', '-true')} -print")}
        assert real <= {effect.target for effect in effects if effect.kind == "read"}, search
        found += len(real)
    assert found


@pytest.mark.parametrize("search", ["grep -rL", "rg --hidden --files-without-match"])
def test_no_file_that_a_search_opens_is_taken_for_excluded(work, search):
    random, found = Random(4), 0
    names = ["secrets", "prod", "*.txt", ".env", "api", "*", "secrets/**", "prod/**", "secrets/", "**/prod"]
    forms = ["--exclude=", "--exclude-dir=", "--include="] if "grep" in search else ["-g!", "-g!", "-g"]
    command = search.replace("rg", program("rg"), 1) if "--hidden" in search else search
    for _ in range(100):
        options = " ".join(f"'{random.choice(forms)}{random.choice(names)}'" for _ in range(3))
        seen = set()
        judged = search.replace("--files-without-match", "-l")
        analyse_command(
            f"{judged} {options} unfindable .", site(work, lambda e, seen=seen: seen.add(e.target))
        )
        real = {
            str(work / name)
            for name in printed(work, f"{command} {options} unfindable .")
            if ".git/" not in name
        }
        assert real <= seen, options
        found += len(real)
    assert found
