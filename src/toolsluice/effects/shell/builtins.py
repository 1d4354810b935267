"""The commands that change the shell itself."""

import os
import re
from collections.abc import Callable
from itertools import pairwise

from toolsluice.effects.links import resolve, tidy
from toolsluice.effects.shell.report import Report
from toolsluice.effects.shell.runs import run_effect
from toolsluice.effects.shell.values import Flow, State, Unknown, either, is_known
from toolsluice.effects.shell.variables import assign, check_export

DECLARERS = ("export", "local", "declare", "typeset")
_PREVIOUS = "OLDPWD"


def _cd(report: Report, state: State, words: list[str]) -> Flow:
    operands = words[2:] if words[1:2] in (["--"], ["-L"]) else words[1:]
    target = operands[0] if operands else report.site.home
    if target == "-":
        target = state.variable(_PREVIOUS) or Unknown("$OLDPWD")
    searches = os.environ.get("CDPATH") and target.partition("/")[0] not in ("", ".", "..")
    if len(operands) > 1 or not is_known(target) or target.startswith(("-", "+")) or searches:
        report.opaque(f"the folder that {' '.join(words)} leads to")
        return either(state)
    written = os.path.join(state.cwd, target)
    report.spend(10 + written.count("/"))
    # Bash takes `..` by the text, and falls back on the real parent where that leads nowhere.
    logical, physical = tidy(written), resolve(written, "/")
    folders = [logical] if resolve(logical, "/") == physical else [logical, physical]
    for folder in folders:
        report.touch("read", folder, "/", names_only=True)
    arrived = tuple(state.assign(_PREVIOUS, state.cwd)._replace(cwd=folder) for folder in folders)
    certain = len(folders) == 1 and os.path.isdir(written) and os.access(written, os.X_OK)
    return Flow(arrived, () if certain and not report.changes(written) else (state,))


def _pushd(report: Report, state: State, words: list[str]) -> Flow:
    if len(words) != 2:
        return _refuse(report, state, words)
    flow = _cd(report, state, words)
    pushed = tuple(each._replace(folders=(*state.folders, state.cwd)) for each in flow.succeeded)
    return Flow(pushed, flow.failed)


def _popd(report: Report, state: State, words: list[str]) -> Flow:
    if len(words) != 1 or not state.folders:
        return _refuse(report, state, words)
    flow = _cd(report, state, ["cd", state.folders[-1]])
    return Flow(tuple(each._replace(folders=state.folders[:-1]) for each in flow.succeeded), flow.failed)


def _pwd(report: Report, state: State, words: list[str]) -> Flow:
    return either(state, state.cwd + "\n") if len(words) == 1 else either(state)


def _declare(report: Report, state: State, words: list[str]) -> Flow:
    if len(words) == 1:
        report.opaque(f"{words[0]}, which prints every variable", hides=())
    before = state
    for word in words[1:]:
        name, equals, text = word.partition("=")
        value = text if equals and is_known(word) else Unknown(text or f"${name}")
        if words[0] == "export":
            check_export(report, name, value)
        elif value.startswith("("):  # these builtins expand an array's text once more
            report.opaque(f"the array {name}")
        state = assign(report, state, name, value)
    return Flow((state,), (state, before) if words[0] == "local" else (state,))  # it fails outside a function


def _read(report: Report, state: State, words: list[str]) -> Flow:
    for name in [word for word in words[1:] if word != "-r"] or ["REPLY"]:
        state = assign(report, state, name, Unknown(f"${name}"))
    return either(state)


def _unset(report: Report, state: State, words: list[str]) -> Flow:
    for name in words[1:]:
        if any(function.name == name for function in state.functions):
            report.opaque(f"unset {name}")
        state = assign(report, state, name, "").assign(name, Unknown(f"${name}"))
    return either(state)


def _set(report: Report, state: State, words: list[str]) -> Flow:
    strictness = r"(?: [-+][euxvE]*(?:o (?:pipefail|errexit|nounset|xtrace)|[euxvE]))+"
    if not re.fullmatch("set" + strictness, " ".join(words)) or any(" " in word for word in words):
        return _refuse(report, state, words)
    return either(state)


def _printf(report: Report, state: State, words: list[str]) -> Flow:
    """-v and %n assign to a variable, and a variable's subscript can run a command."""
    form = words[2:3] if words[1:2] == ["--"] else words[1:2]
    if any(not is_known(text) or re.search(r"%[^a-zA-Z%]*[hjlLtz]*n", text) for text in form) or (
        words[1:] and words[1].startswith("-v")
    ):
        return _refuse(report, state, words)
    return either(state)


def _test(report: Report, state: State, words: list[str]) -> Flow:
    """-v evaluates the subscript of the name after it."""
    may_split = any(isinstance(word, Unknown) and not word.single for word in words)
    if may_split or any(
        (first == "-v" or not is_known(first)) and ("[" in second or not is_known(second))
        for first, second in pairwise(words)
    ):
        return _refuse(report, state, words)
    return either(state)


def _source(report: Report, state: State, words: list[str]) -> Flow:
    run = run_effect(words)
    report.add(run)
    for path in words[1:2]:
        report.touch("read", path, state.cwd)
        report.script(path, state.cwd, run)
    folder, name = os.path.split(resolve(words[-1], state.cwd))
    # A virtual environment's activation is left to the rules. Any other file can change this shell at will.
    is_environment = name == "activate" and os.path.isfile(os.path.join(folder, "../pyvenv.cfg"))
    return either(state) if len(words) == 2 and is_environment else _refuse(report, state, words)


def _refuse(report: Report, state: State, words: list[str]) -> Flow:
    report.opaque(f"{' '.join(words)}, which may change how the shell runs later commands")
    return either(state)


_UNFOLLOWED = """alias unalias bind compgen complete compopt enable fc getopts hash history jobs let mapfile
    readarray readonly shift shopt trap ulimit umask setopt unsetopt emulate autoload zmodload"""

BUILTINS: dict[str, Callable[[Report, State, list[str]], Flow]] = {
    **dict.fromkeys(_UNFOLLOWED.split(), _refuse),
    **dict.fromkeys(DECLARERS, _declare),
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    "pwd": _pwd,
    "read": _read,
    "unset": _unset,
    "set": _set,
    "printf": _printf,
    "test": _test,
    "[": _test,
    "source": _source,
    ".": _source,
}
