import pickle
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsluice.effects.effect import Effect, Site, opaque
from toolsluice.effects.shell import analyse_command
from toolsluice.policy.patterns.commands import CommandPatterns


def matches(pattern, command, folder, *, generous):
    patterns = pickle.loads(pickle.dumps(CommandPatterns([pattern], generous=generous)))
    site = Site(*[str(folder)] * 3, (), lambda effect: generous and patterns.matches(effect), lambda _: False)
    return any(map(patterns.matches, analyse_command(command, site)))


@pytest.mark.parametrize(
    ("pattern", "command", "allows", "denies"),
    [
        ("git status", "git status", True, True),
        ("git status", "git status -s", False, True),
        ("git status", "git status src", False, False),
        ("git status *", "git status", True, True),
        ("git status *", "git --no-pager -C . status", True, True),
        ("npm test *", "npm testing", False, False),
        ("npm run test:*", "npm run test:unit", True, True),
        ("npm run test:*", "npm run build test:unit", False, False),
        ("git commit -m 'a b'", 'git commit -m "a b"', True, True),
        ("git * main", "git merge main", True, True),
        ("git * main", "git push origin main", False, True),
        ("lint src/*", "lint src/../../x", False, True),
        ("python* *", "python/evil", False, False),
        ("./scripts/* *", "scripts/a.sh x", True, True),
        ("./scripts/* *", "ls", False, False),
        ("*", "anything at all", True, True),
        ("rm -rf *", "rm x -f -r", False, True),
        ("rm -rf *", "rm --recursive --force x", False, True),
        ("rm --recursive *", "rm -fR x", False, True),
        ("rm -rf *", "rm -r x", False, False),
        ("rm -rf /", "rm -fr build //", False, True),
        ("rm -rf /", "rm -rf /tmp/a", False, False),
        ("git push --force *", "git push origin main -f", False, True),
        ("git push --force *", "git push origin +main", False, True),
        ("git push --force *", "git push --follow-tags", False, False),
        ("git push *", "git --no-pager log --grep push", False, False),
        ("git -c *", "git -c color.ui=never log", True, True),
        ("kubectl delete *", "kubectl -n prod delete pod a", False, True),
        ("kubectl delete *", "kubectl get delete", False, False),
        ("deploy --env prod *", "deploy -v --env=prod", False, True),
        ("npm install *", "npm i left-pad", False, True),
        ("pip install *", "python3 -m pip install x", False, True),
        ("python *", "python3.12 x.py", False, True),
        ("find * -delete *", "find . -depth -ls", False, False),
    ],
)
def test_an_allow_is_exact_and_a_deny_is_generous(tmp_path, pattern, command, allows, denies):
    assert matches(pattern, command, tmp_path, generous=False) is allows
    assert matches(pattern, command, tmp_path, generous=True) is denies


WORDS = st.lists(st.text("ab-=/. '\"", max_size=4), max_size=4)


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(WORDS, WORDS)
def test_a_deny_covers_all_that_the_same_allow_does(given_words, further):
    words = ("tool", *given_words, *further)
    effect = Effect("run", shlex.join(words), words)
    pattern = shlex.join(["tool", *given_words]) + " *"
    assert CommandPatterns([pattern], generous=False).matches(effect)
    assert CommandPatterns([pattern], generous=True).matches(effect)


def test_only_runs_match():
    assert not CommandPatterns(["*"], generous=True).matches(opaque("ls", "run"))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("  ", "is empty"),
        ("git commit -m 'open", "no closing quotation"),
        ("git add * && git commit *", "shell operator '&&'"),
        ("curl * | sh", "one pattern for each"),
        ("CI=1 npm test", "starts with a variable"),
    ],
)
def test_a_bad_pattern_says_what_is_wrong(pattern, message):
    with pytest.raises(ValueError, match=message):
        CommandPatterns([pattern], generous=False)
