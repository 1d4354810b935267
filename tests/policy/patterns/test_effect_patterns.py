import pickle
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsluice.effects.effect import Effect
from toolsluice.effects.recipients import recipient_effects
from toolsluice.effects.urls import url_effects
from toolsluice.policy.patterns import compile_patterns

CASES = tomllib.loads(Path(__file__).with_name("effects.toml").read_text(encoding="utf-8"))
EFFECTS = {"read": lambda path: [Effect("read", path)], "host": url_effects, "recipient": recipient_effects}


def compiled(key, pattern, generous=False, workspace="/build/app"):
    patterns = compile_patterns(key, [pattern], generous=generous, workspace=workspace, home="/people/mei")
    return pickle.loads(pickle.dumps(patterns))


@pytest.mark.parametrize(
    ("key", "pattern", "target", "allows", "denies"), [(key, *row) for key in CASES for row in CASES[key]]
)
def test_an_allow_is_exact_and_a_deny_generous(key, pattern, target, allows, denies):
    (effect,) = EFFECTS[key](target)
    assert compiled(key, pattern).matches(effect) == allows
    assert compiled(key, pattern, generous=True).matches(effect) == denies


@pytest.mark.parametrize(
    ("key", "target", "naming", "broad"),
    [
        (
            "read",
            "/build/app/a/.env.local",
            ["a/.env.local", "**/.env.*", "a/.env*"],
            ["**", "a", "a/*", "**/*l"],
        ),
        ("read", "/people/mei/.aws/credentials", ["~/.aws/credentials"], ["~/**", "/"]),
        ("host", "http://10.0.0.5", ["10.0.0.5", "10.0.0.0/8"], ["*", "0.0.0.0/0"]),
    ],
)
def test_a_broad_wildcard_does_not_name_a_guarded_thing(key, target, naming, broad):
    (effect,) = EFFECTS[key](target)
    assert all(compiled(key, pattern).matches(effect) for pattern in naming + broad)
    assert [pattern for pattern in naming + broad if compiled(key, pattern).names(effect)] == naming


@pytest.mark.parametrize(
    ("key", "pattern"),
    [
        ("read", each)
        for each in ["", "!src", "$HOME/.ssh", "src\\lib", "*/../a", "~no-such-user/a", "[[:digit:]]"]
    ]
    + [("host", each) for each in ["", "https://example.org", "example.org/a", "a.*.org", "a:99999", "*.0.1"]]
    + [("recipient", each) for each in ["", "a@example.com, b@example.com", "a@", "*@example.*"]],
)
def test_a_bad_pattern_is_refused_by_name(key, pattern):
    with pytest.raises(ValueError, match=re.escape(f'pattern "{pattern}" cannot be used')):
        compiled(key, pattern)


def test_only_a_deny_sees_the_path_as_written():
    effect = Effect("read", "/srv/a", spellings=("/build/app/src/a",))
    assert compiled("read", "src/**", generous=True).matches(effect)
    assert not compiled("read", "src/**").matches(effect)


def test_a_link_in_the_workspace_widens_a_deny_but_not_an_allow(tmp_path):
    (tmp_path / "out").symlink_to("/srv")
    assert compiled("write", "out/**", True, str(tmp_path)).matches(Effect("write", "/srv/a"))
    assert not compiled("write", "out/**", False, str(tmp_path)).matches(Effect("write", "/srv/a"))


def test_an_allow_covers_a_tree_only_if_it_covers_all_under_it():
    effect = Effect("write", "/build/app/src/core", recursive=True)
    assert compiled("write", "src/**").matches(effect)
    assert not compiled("write", "src/*").matches(effect)


def test_many_stars_do_not_make_matching_explode():
    patterns = compiled("read", "**/a/" * 20 + "*a" * 20 + "b", generous=True)
    assert not patterns.matches(Effect("read", "/a" * 500 + "a" * 250))


def naive(globs, names):
    if not globs:
        return not names
    if globs[0] == "**":
        return any(naive(globs[1:], names[skip:]) for skip in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], globs[0]) and naive(globs[1:], names[1:])


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(
    st.lists(st.just("**") | st.text("ab*?", min_size=1, max_size=4), min_size=1, max_size=4),
    st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=5),
)
def test_matching_agrees_with_a_naive_model(globs, names):
    patterns = compiled("read", "/" + "/".join(globs), generous=True)
    assert patterns.matches(Effect("read", "/" + "/".join(names))) == naive([*globs, "**"], names)
