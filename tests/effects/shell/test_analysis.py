"""Written scripts, limits, and the files of command knowledge."""

import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.effects.workspace import make_workspace
from toolsluice.effects.effect import Site
from toolsluice.effects.shell import analyse_command, read_command_file
from toolsluice.effects.shell.knowledge import BUILT_IN, Knowledge
from toolsluice.errors import PolicyError


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    work = make_workspace(tmp_path_factory.mktemp("analysis"))
    (work / "Makefile").write_text("test:\n\techo ok\n")
    (work / ".venv/bin").mkdir(parents=True)
    (work / ".venv/pyvenv.cfg").touch()
    (work / ".venv/bin/activate").write_text("# activate\n")
    (work / ".venv/bin/pytest").write_text("# not pytest\n")
    return Site(str(work), str(work), str(work.parent / "home"), (), lambda _: False, lambda _: False)


def having_written(site, name):
    return site._replace(written=lambda path: path == f"{site.workspace}/{name}")


def is_opaque(effects):
    return any(effect.kind == "opaque" for effect in effects)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("package.json", "npm test"),
        ("package.json", "cd src/core && timeout 5 npm run lint"),
        ("Makefile", "make test"),
        ("Makefile", "cd src && make -C .. test"),
        ("tools/git", "./tools/git"),
        ("tools/git", "sudo bash -e tools/git"),
        ("src/app.py", "python3 -u src/app.py --fast"),
        ("src/app.py", "uv run src/app.py"),
        ("src/core/util.py", "python -m core.util"),
        ("src/core/util.py", "python shortcut/util.py"),
        (".venv/bin/activate", ". .venv/bin/activate"),
        (".venv/bin/pytest", "uv run pytest"),
    ],
)
def test_running_what_the_session_wrote_shows_it(site, name, command):
    path = Path(site.workspace, name)
    shown = [effect for effect in analyse_command(command, having_written(site, name)) if effect.shows]
    assert {effect.shows for effect in shown} == {(str(path), path.read_text())}
    assert all(effect.guarded and not effect.allowable for effect in shown)
    assert not any(effect.shows for effect in analyse_command(command, site))


@pytest.mark.parametrize("command", ["pytest tests/test_app.py", "npm test", "cat tests/test_app.py"])
def test_editing_source_and_running_the_tests_shows_nothing(site, command):
    effects = analyse_command(command, having_written(site, "tests/test_app.py"))
    assert all(effect.allowable and not effect.guarded for effect in effects)


def test_only_a_virtual_environment_is_sourced_without_doubt(site):
    assert not is_opaque(analyse_command("source .venv/bin/activate && pytest", site))
    assert is_opaque(analyse_command("source tools/git && pytest", site))


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "$(echo " * 5000 + ")" * 5000,
        "( " * 5000 + "ls" + " )" * 5000,
        "echo " + "{a,b}" * 30,
        "echo {1..999999999}",
        "env " * 5000 + "ls",
        "eval " * 5000 + "ls",
        "ls; " * 100_000,
        "a=xx; " + "a=$a$a; " * 60,
        "for a in {1..999}; do for b in {1..999}; do ls; done; done",
        "".join(f"cd d{n}; " for n in range(40)),
        "while ls; do cd a; done",
        "x" * 2_000_000,
    ],
    ids=lambda command: command[:24],
)
def test_a_command_past_a_limit_is_opaque(site, command):
    effects = analyse_command(command, site)
    assert is_opaque(effects)
    assert not any(effect.target.startswith("the analysis failed") for effect in effects)


def test_a_long_here_document_is_understood(site):
    command = "cat > src/big.txt <<'E'\n" + "some `text` $(here)\n" * 40_000 + "E"
    assert [str(effect) for effect in analyse_command(command, site)] == [
        f"write {site.workspace}/src/big.txt",
        "run cat",
    ]


PIECES = [
    *" \n;&|()<>{}[]'\"`\\$#*=~-,\0é",
    "$(",
    "${",
    "<<",
    "a",
    "if ",
    "for ",
    " in ",
    "[[ ",
    " ]]",
    " -e ",
]
PROGRAMS = [
    "",
    "find ",
    "xargs -I ",
    "sed ",
    "awk ",
    "git ",
    "cp ",
    "ln ",
    "tar ",
    "env ",
    "bash -c ",
    "cd ",
    "export ",
]


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(st.sampled_from(PROGRAMS), st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_breaks_the_analysis_or_hides_an_earlier_line(site, program, text):
    effects = analyse_command(f"git push\n{program}{text}", site)
    assert ("git", "push") in [effect.words for effect in effects]
    assert not any(effect.target.startswith("the analysis failed") for effect in effects)


def test_the_quick_reading_of_the_built_in_file_agrees_with_toml():
    tables = read_command_file(BUILT_IN)
    names = [name for header in tomllib.loads(Path(BUILT_IN).read_text()) for name in header.split(", ")]
    assert len(names) == len(tables), "a program is listed twice"
    for name, table in tables.items():
        if name != "variables":
            assert Knowledge(()).entry(name).tables == [table]


def test_each_built_in_mode_can_be_reached():
    tables = read_command_file(BUILT_IN)
    for name in tables:
        program, _, option = name.rpartition(" ")
        assert not option.startswith("-") or option in tables[program]["modes"].split(), name


FILE = """\
["report, summary"]
harmless = true
write = ["-o", "--output"]
operands = "read"

["sort"]
flags = "--debug"

["variables"]
exportable = "APP_ENV=*"
"""


@pytest.mark.parametrize("saved", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_a_users_file_adds_to_what_is_known(site, tmp_path, saved):
    (tmp_path / "mine.toml").write_bytes(saved.encode())
    site = site._replace(command_files=(str(tmp_path / "mine.toml"),))
    effects = analyse_command("APP_ENV=test summary -o out README.md | sort --debug -u -o two", site)
    assert {(effect.kind, effect.target.removeprefix(site.workspace)) for effect in effects} == {
        ("write", "/out"),
        ("read", "/README.md"),
        ("run", "summary -o out README.md"),
        ("write", "/two"),
        ("run", "sort --debug -u -o two"),
    }
    assert all(effect.harmless for effect in effects if effect.kind == "run")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[a]\nharmles = true", 'unknown key "harmles". Did you mean "harmless"?'),
        ('[a]\nharmless = "yes"', "must be true or false"),
        ('[a]\noperands = "raed"', 'Did you mean "read"?'),
        ('[a]\nwrite = "-o, --out"', '"-o," is not one'),
        ("harmless = true", "must stand in the table of a program"),
        ("[a", "Expected ']'"),
    ],
)
def test_a_faulty_file_is_named_and_makes_commands_opaque(site, tmp_path, text, message):
    path = tmp_path / "mine.toml"
    path.write_text(text)
    with pytest.raises(PolicyError, match=f"mine.toml: .*{re.escape(message)}"):
        read_command_file(str(path))
    assert is_opaque(analyse_command("ls", site._replace(command_files=(str(path),))))
