import os
import random
import subprocess

import pytest

from tests.effects.workspace import make_workspace
from toolsluice.effects import links, paths
from toolsluice.effects.analyse import analyse
from toolsluice.effects.effect import Site
from toolsluice.effects.paths import path_effects, resolve
from toolsluice.effects.walk import entries
from toolsluice.policy.patterns import compile_patterns
from toolsluice.tools.profile import Profile


@pytest.fixture
def work(tmp_path):
    return make_workspace(tmp_path)


@pytest.fixture
def site(work):
    home = str(work.parent / "home")
    denied = compile_patterns("read", [".env", "secrets/**"], generous=True, workspace=str(work), home=home)
    return Site(
        str(work),
        str(work),
        home,
        own_files=(f"{work}/rules/base.toml",),
        watched=lambda effect: effect.kind == "read" and denied.matches(effect),
        written=lambda path: False,
        private_files=(f"{work}/var/state",),
    )


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def outcome(effects):
    if any(effect.protected for effect in effects):
        return "protected"
    if any(effect.guarded for effect in effects):
        return "guarded"
    if any(effect.kind == "opaque" for effect in effects):
        return "opaque"
    return "harmless" if all(effect.harmless for effect in effects) else "plain"


def test_resolve_agrees_with_the_standard_library(work):
    names = ["..", ".", "", "src", "links", "prod", "outside", "back", "shortcut", "dangling", "new", "work"]
    chance = random.Random(1)
    for _ in range(3000):
        path = chance.choice(["./", "src/links/"]) + "/".join(chance.choices(names, k=chance.randint(1, 6)))
        assert resolve(path, str(work)) == os.path.realpath(work / path)


def test_each_name_on_the_way_is_a_spelling(work, site):
    (effect,) = path_effects("read", "src/links/twice", site)
    assert effect.target == f"{work}/.env"
    assert effect.spellings == (f"{work}/src/links/twice", f"{work}/src/links/settings")


def test_a_link_itself_can_be_the_target(work, site):
    assert path_effects("write", "shortcut", site, last_link=False)[0].target == f"{work}/shortcut"


@pytest.mark.parametrize("path", ["loop", "loop/a", "a\0b", "a/" * 3000, "/proc/1/cwd/a", "/dev/fd/7"])
def test_a_path_that_cannot_be_followed_is_opaque(work, site, path):
    (work / "loop").symlink_to("loop")
    assert path_effects("read", path, site)[-1].hides == {"read"}


def test_streams_are_free_only_in_their_usual_direction(site):
    assert path_effects("write", "/dev/null", site) == path_effects("write", "/dev/stderr", site) == ()
    assert path_effects("read", "/dev/stdin", site) == ()
    assert outcome(path_effects("write", "/dev/stdin", site)) == "opaque"


def test_a_tilde_is_home_only_when_asked(work, site):
    assert path_effects("read", "~/a", site, tilde=True)[0].target == f"{site.home}/a"
    assert path_effects("read", "~/a", site)[0].target == f"{work}/~/a"


def test_letter_case_follows_the_file_system(work, site, monkeypatch):
    assert not site.watched(path_effects("read", "SECRETS/new.txt", site)[0])
    # Mounting such a file system takes privileges, so lstat answers as one would.
    status = links.status
    monkeypatch.setattr(links, "status", lambda path: status(path) or status(path.lower()))
    (effect,) = path_effects("read", "SECRETS/New.txt", site)
    assert effect.target == f"{work}/secrets/New.txt"
    assert site.watched(path_effects("read", "docs/.ENV", site)[0])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (".env.local", "", "guarded"),
        (".env.local.example", "", "harmless"),
        ("id_ed25519", "", "guarded"),
        ("id_ed25519.pub", "", "harmless"),
        ("id_rsa_parser.py", "", "harmless"),
        ("tls.key", "", "guarded"),
        ("both.pem", "-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----", "guarded"),
        ("roots.pem", "-----BEGIN CERTIFICATE-----", "harmless"),
        (".aws/credentials", "", "guarded"),
        (".ssh/deploy", "", "guarded"),
        (".env/lib/site.py", "", "harmless"),
    ],
)
def test_credential_files_are_guarded(work, site, name, text, expected):
    put(work / "app" / name, text)
    assert outcome(path_effects("read", f"app/{name}", site)) == expected
    assert (
        outcome(path_effects("read", "app", site._replace(watched=lambda _: False), recursive=True))
        == expected
    )


def test_the_policy_may_be_read_but_the_store_may_not(work, site):
    put(work / "rules/base.toml")
    put(work / "var/state/key")
    assert outcome(path_effects("read", "rules", site, recursive=True)) == "harmless"
    assert outcome(path_effects("write", "rules/base.toml", site)) == "protected"
    assert outcome(path_effects("read", "var/state/key", site)) == "protected"
    assert outcome(path_effects("read", "var", site, recursive=True)) == "guarded"


@pytest.mark.parametrize("folder", [".", "..", "rules", "var", ".git", ".claude", ".opencode", "services"])
def test_a_folder_that_holds_the_gates_files_cannot_be_removed(work, site, folder):
    put(work / "services/api/toolsluice.toml")
    assert outcome(path_effects("write", folder, site, recursive=True)) == "protected"


def test_removing_another_repository_asks(work, site):
    put(work / "vendor/lib/.git/config")
    assert outcome(path_effects("write", "vendor", site, recursive=True)) == "guarded"
    assert outcome(path_effects("write", "build", site, recursive=True)) == "plain"


def test_settings_are_protected_under_their_other_names(work, site):
    put(work / "dotfiles/local.json")
    (work / ".claude/settings.local.json").symlink_to("../dotfiles/local.json")
    (work / ".git/hooks/pre-push").symlink_to("../../tools/git")
    (work / "src/twin").hardlink_to(work / "toolsluice.toml")
    for path in ("dotfiles/local.json", "tools/git", "src/twin"):
        assert outcome(path_effects("write", path, site)) == "protected"


def test_a_recursive_read_asks_and_names_the_denied_file(site):
    last = path_effects("read", "services", site, recursive=True)[-1]
    assert "api/.env" in last.guarded
    assert not last.allowable
    assert not site.watched(last)  # or it would be a denial
    assert outcome(path_effects("read", ".", site, recursive=True, names_only=True)) == "harmless"


def test_a_recursive_read_follows_links_once(work, site):
    (work / "docs/again").symlink_to(".")
    assert outcome(path_effects("read", "docs", site, recursive=True)) == "harmless"
    (work / "docs/api").symlink_to("../services")
    assert outcome(path_effects("read", "docs", site, recursive=True)) == "guarded"
    assert outcome(path_effects("read", "docs", site, recursive=True, follow_links=False)) == "harmless"
    (work / "tests/notes").symlink_to("../../work-evil/notes.txt")
    assert outcome(path_effects("read", "tests", site, recursive=True)) == "plain"


def test_a_tree_past_the_limit_is_opaque(site, monkeypatch):
    monkeypatch.setattr(paths, "MAX_ENTRIES", 2)
    assert outcome(path_effects("read", "docs", site, recursive=True)) == "opaque"


def test_ignore_files_skip_what_ripgrep_skips(tmp_path):
    lines = [
        "*.log",
        "!a.log",
        "a/",
        "/b",
        "b/c",
        "**/c",
        "a/**",
        "!c",
        "*",
        "!*/",
        "[ab].txt",
        "a/*/c.txt",
        "#a",
    ]
    chance = random.Random(2)
    for number in range(60):
        root = tmp_path.resolve() / str(number)
        for folder in ("", "a", "b", "a/b", "a/c", "b/c"):
            for name in ("a.log", "b.log", "a.txt", "c.txt"):
                put(root / folder / name)
            if chance.random() < 0.5:
                text = chance.choice(["\n", "\r\n"]).join(chance.sample(lines, 3))
                put(root / folder / chance.choice([".gitignore", ".gitignore", ".ignore"]), text)
            if chance.random() < (0.1 if folder else 0.8):
                (root / folder / ".git").mkdir()
        for start, only in ((root, []), (root, ["*.log"]), (root / "a", [])):
            command = ["rg", "--files", "--hidden", "--no-config", "--no-ignore-global"]
            command += [f"--glob={glob}" for glob in only]
            listed = subprocess.run(command, cwd=start, capture_output=True, text=True).stdout.split()
            theirs = {f"{start}/{name}" for name in listed}
            found = entries(str(start), honour_ignores=True, only=only)
            ours = {entry.path for entry in found if entry and entry.is_file()}
            assert ours == theirs if start == root else ours >= theirs


@pytest.mark.parametrize(
    ("tool", "field", "kind", "path", "expected"),
    [
        ("git_status", "repo_path", "read_path", ".", "harmless"),
        ("git_commit", "repo_path", "write_path", ".", "plain"),
        ("delete_repo", "repo_path", "write_path", ".", "guarded"),
        ("mcp__files__list_directory", "path", "read_path", ".", "harmless"),
        ("create_directory", "path", "write_path", "services", "plain"),
        ("search_text", "path", "read_path", ".", "guarded"),
        ("search_text", "path", "read_path", "docs", "harmless"),
        ("move_file", "source", "write_path", "docs", "plain"),
        ("move_file", "source", "write_path", "secrets", "guarded"),
        ("move_file", "source", "write_path", "secrets/token.txt", "guarded"),
        ("move_file", "source", "write_path", ".claude", "protected"),
        ("move_file", "destination", "write_path", ".opencode", "protected"),
    ],
)
def test_a_folder_given_to_an_unknown_tool(site, tool, field, kind, path, expected):
    assert outcome(analyse(Profile(tool), {field: kind}, {field: path}, lambda: site).effects) == expected


def test_the_tool_gets_resolved_paths_in_a_copy(work, site):
    arguments = {"files": [{"path": "shortcut/util.py"}, {"path": None}], "note": "shortcut"}
    analysis = analyse(Profile("show"), {"files.path": "read_path"}, arguments, lambda: site)
    resolved = f"{work}/src/core/util.py"
    assert analysis.arguments == {"files": [{"path": resolved}, {"path": None}], "note": "shortcut"}
    assert [effect.target for effect in analysis.effects] == [resolved]
    assert arguments["files"][0]["path"] == "shortcut/util.py"


@pytest.mark.parametrize("arguments", [{}, {"to": None}, {"to": True}, {"to": {"a": "b"}}])
@pytest.mark.parametrize("kind", ["shell", "read_path", "write_path", "url", "sql", "recipient", "amount"])
def test_a_missing_or_mistyped_value_is_opaque(site, kind, arguments):
    analysis = analyse(Profile("tool", effects_only=True), {"to": kind}, arguments, lambda: site)
    assert [effect.kind for effect in analysis.effects] == ["opaque"]


def test_a_failure_of_the_analysis_is_opaque():
    analysis = analyse(Profile("show"), {"path": "read_path"}, {"path": "a"}, lambda: 1 / 0)
    assert "read" in analysis.effects[0].hides


def test_only_a_tool_that_acts_pays_or_sends():
    kinds, arguments = {"to": "recipient", "sum": "amount"}, {"to": ["a@example.com"], "sum": 5}
    assert analyse(Profile("find", "read_only"), kinds, arguments, None).effects == ()
    effects = analyse(Profile("pay"), kinds, arguments, None).effects
    assert list(map(str, effects)) == ["recipient a@example.com", "pay 5"]
