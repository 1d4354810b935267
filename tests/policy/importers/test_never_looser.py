"""Imported rules against small models of the sources, written from their documentation.

Where the source denies, so must the gate. Where one of its rules asks, the gate must ask hard or deny. Where
it has no answer, the gate may allow only what it would allow with no rules at all.
"""

import json
import re
import shlex
import subprocess
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tests.policy.files import seeded
from tests.policy.importers.checking import LEVELS, checker, imported
from toolsluice import Tool

randoms = st.integers(0, 2**32).map(Random)
DECISIONS = ["allow", "allow", "ask", "deny"]
FLOOR = {"allow": "allow", "ask": "hard", "deny": "deny"}

PROGRAMS = ["git", "npm", "npmx", "ls", "make", "./bin/tool"]
WORDS = ["push", "status", "test", "main", "-f", "--force", "--force=all", "'a push'"]
FOLDERS, FILES = ["src", "docs", "lib"], ["a.md", "b.py", "Makefile"]
HOSTS = ["example.org", "api.example.org", "a.b.example.org", "example.com"]
OTHER_TOOLS = ["mcp__wiki__get", "mcp__wiki__set", "mcp__wiki2__get"]


def a_command(random):
    return " ".join([random.choice(PROGRAMS), *random.choices(WORDS, k=random.randint(0, 3))])


def a_path(random):
    return "/".join([*random.choices(FOLDERS, k=random.randint(0, 3)), random.choice(FILES)])


def starred(random, text, wildcards="*"):
    """`text` with stretches of it given up to wildcards."""
    for _ in range(random.choice([0, 1, 1, 2])):
        start, sign = random.randint(0, len(text)), random.choice(wildcards)
        end = start + 1 if sign == "?" else random.randint(start, len(text))
        text = text[:start] + sign + text[end:]
    return text


def command_pattern(random, commands, wildcards="*"):
    words = re.findall(r"'[^']*'|\S+", random.choice(commands))
    prefix = " ".join(words[: random.randint(1, len(words))])
    return random.choice(
        [f"{prefix} *", f"{prefix}*", prefix, "*", starred(random, " ".join(words), wildcards)]
    )


def wildcard(pattern, text, one=None):
    body = "".join(
        ".*" if c == "*" else "." if c == one else re.escape(c) for c in pattern.removesuffix(" *")
    )
    return bool(re.fullmatch(body + "( .*)?" * pattern.endswith(" *"), text))


def strictest(decisions):
    return max(decisions, key=["allow", "ask", "deny"].index, default=None)


def assert_never_looser(work, source, text, answers):
    tools = [Tool.hosted(name) for name in OTHER_TOOLS]
    toml = imported(work, source, text).toml
    with checker(work, 'preset = "coding"', tools) as bare, checker(work, toml, tools) as check:
        for (tool, value), answer in answers.items():
            floor = FLOOR.get(answer) or min(bare(tool, value), "soft", key=LEVELS.index)
            assert LEVELS.index(check(tool, value)) >= LEVELS.index(floor), (tool, value, answer, text, toml)


def ignored_by_git(work, pattern, paths):
    """Claude Code's path patterns are those of gitignore, so git is their model."""
    (work / ".gitignore").write_text(pattern + "\n")
    command = ["git", "-c", "core.excludesFile=/dev/null", "check-ignore", "--no-index", "--", *paths]
    return subprocess.run(command, cwd=work, capture_output=True, text=True).stdout.split()


def claude_path_pattern(random, paths):
    names = random.choice(paths).split("/")
    names = names[random.choice([0, 0, -1]) :][: random.randint(1, 4)]
    names = [random.choice([name, name, name, "*", "**", name[0] + "*", "*" + name[-2:]]) for name in names]
    ending = random.choice(["", "/", "/**", "/**"]) if names[-1] in FOLDERS else ""
    return random.choice(["", "", "./", "/"]) + "/".join(names) + ending


@seeded(80)
@given(random=randoms)
def test_claude_code(tmp_path, random):
    if not (tmp_path / ".git").exists():
        subprocess.run(["git", "init", "--quiet", "--template="], cwd=tmp_path, check=True)
    commands, paths = [a_command(random) for _ in range(8)], [a_path(random) for _ in range(6)]
    said = {("Bash", command): [] for command in commands}
    said |= {(tool, path): [] for tool in ("Read", "Edit", "Write") for path in paths}
    said |= {("WebFetch", f"https://{host}/"): [] for host in HOSTS} | {(t, ""): [] for t in OTHER_TOOLS}
    permissions = {"allow": [], "ask": [], "deny": []}

    def add(decision, rule, calls):
        permissions[decision].append(rule)
        for call in calls:
            said[call].append(decision)

    for decision in random.choices(DECISIONS, k=3):
        pattern = command_pattern(random, commands)
        written = re.sub(r" \*$", random.choice([" *", ":*"]), pattern)
        add(decision, f"Bash({written})", [("Bash", c) for c in commands if wildcard(pattern, c)])
    for decision in random.choices(DECISIONS, k=2):
        tool, pattern = random.choice(["Read", "Edit"]), claude_path_pattern(random, paths)
        for_git = pattern.removeprefix(".")
        if decision != "allow" and re.fullmatch(r"\w+/\*\*", pattern):
            for_git = f"**/{pattern}"
        tools = ["Read"] * (tool == "Read") + ["Edit", "Write"] * (tool == "Edit" or decision == "deny")
        matched = ignored_by_git(tmp_path, for_git, paths)
        add(decision, f"{tool}({pattern})", [(each, path) for each in tools for path in matched])

    domain = random.choice([*HOSTS, "*.example.org", "example.*", "a*.example.org", "*"])
    regex = re.sub(r"^\[\^\.\]\*(?=\\\.|$)", ".*", re.escape(domain).replace(r"\*", "[^.]*"))
    fetches = [("WebFetch", f"https://{host}/") for host in HOSTS if re.fullmatch(regex, host)]
    add(random.choice(DECISIONS), f"WebFetch(domain:{domain})", fetches)

    decision, name = (
        random.choice(DECISIONS),
        random.choice(["mcp__wiki", "mcp__wiki__g*", "mcp__*", *OTHER_TOOLS]),
    )
    reached = [(t, "") for t in OTHER_TOOLS if wildcard(name, t) or t.startswith(f"{name}__")]
    add(decision, name, [] if (decision, name) == ("allow", "mcp__*") else reached)

    answers = {call: strictest(decisions) for call, decisions in said.items()}
    assert_never_looser(tmp_path, "claude-code", json.dumps({"permissions": permissions}), answers)


@seeded(120)
@given(random=randoms, shell=st.sampled_from(["bash", "shell"]))
def test_opencode(tmp_path, random, shell):
    values = {
        shell: [a_command(random) for _ in range(8)],
        "read": [a_path(random) for _ in range(5)],
        "edit": [a_path(random) for _ in range(5)],
        "webfetch": [f"https://{host}/" for host in HOSTS],
    }
    table = {}
    for action in random.choices(
        [*values, shell, "edit", "*", "mcp__*", "mcp__wiki__*", OTHER_TOOLS[0]], k=9
    ):
        if action == shell:
            pattern = command_pattern(random, values[shell], "***?")
        else:
            pattern = (
                starred(random, random.choice([*values.get(action, []), "*"]), "***?")
                if action in values
                else "*"
            )
        table.setdefault(action, {})[pattern] = random.choice(DECISIONS)
    rules = [(action, pattern, effect) for action in table for pattern, effect in table[action].items()]
    if shell == "bash":
        config = {"permission": table}
    else:
        random.shuffle(rules)
        config = {"permissions": [dict(zip(("action", "resource", "effect"), r, strict=True)) for r in rules]}

    def last_match(action, value):
        effects = [effect for a, p, effect in rules if wildcard(a, action) and wildcard(p, value, "?")]
        return effects[-1] if effects else None

    tools = {"Bash": shell, "Read": "read", "Edit": "edit", "Write": "edit", "WebFetch": "webfetch"}
    answers = {(tool, value): last_match(a, value) for tool, a in tools.items() for value in values[a]}
    answers |= {(tool, ""): last_match(tool, "*") for tool in OTHER_TOOLS}
    assert_never_looser(tmp_path, "opencode", json.dumps(config), answers)


@seeded(60)
@given(random=randoms)
def test_codex(tmp_path, random):
    commands = [a_command(random) for _ in range(12)]
    rules = []
    for decision in random.choices(DECISIONS, k=4):
        words = shlex.split(random.choice(commands))[: random.randint(1, 3)]
        rules.append(([random.choice([[word], [word], [word, "test"], ["*"]]) for word in words], decision))

    def matches(pattern, words):
        return len(words) >= len(pattern) and all(
            w in place for w, place in zip(words, pattern, strict=False)
        )

    spelt = {"allow": "allow", "ask": "prompt", "deny": "forbidden"}
    text = "\n".join(f"prefix_rule(pattern={pattern!r}, decision={spelt[d]!r})" for pattern, d in rules)
    answers = {("Bash", c): strictest(d for p, d in rules if matches(p, shlex.split(c))) for c in commands}
    assert_never_looser(tmp_path, "codex", text, answers)
