"""Redirections are reads and writes."""

import re

from toolsluice.effects.shell.expand import Expander
from toolsluice.effects.shell.syntax import Redirect, Text, Word
from toolsluice.effects.shell.values import UNKNOWN_INPUT, is_known

_INPUTS = ("<", "<>", "<&", "<<", "<<-", "<<<")


def redirect(expander: Expander, redirects: tuple[Redirect, ...], stdin: str) -> str:
    """Report the files that are opened. Returns the command's input."""
    for each in redirects:
        if each.operator in ("<<", "<<-"):
            text = expander.text(each.target.parts)
        elif each.operator == "<<<":
            text = expander.value(each.target)
            text = text + "\n" if is_known(text) else text
        else:
            text = UNKNOWN_INPUT
            for target in _targets(expander, each.target):
                _open(expander, each, target)
        if _descriptor(each) == 0:
            stdin = text if is_known(text) else UNKNOWN_INPUT
    return stdin


def _targets(expander: Expander, word: Word) -> list[str]:
    """Bash splits and globs the word, and sh does not."""
    targets = expander.arguments(word)
    unquoted = (part for part in word.parts if not part.quoted)
    if any(not isinstance(part, Text) or not set(part.text).isdisjoint("*?[") for part in unquoted):
        targets.append(expander.value(word))
    return targets


def keeps_input(redirects: tuple[Redirect, ...]) -> bool:
    return all(_descriptor(each) != 0 for each in redirects)


def keeps_output(redirects: tuple[Redirect, ...]) -> bool:
    """Whether the command prints just what it would without them. A redirection that fails prints nothing."""
    return all(
        each.operator in ("<<", "<<-", "<<<")
        or (_descriptor(each) == 2 and each.target.source == "/dev/null")
        for each in redirects
    )


def may_fail(redirects: tuple[Redirect, ...]) -> bool:
    return any(
        each.target.source != "/dev/null" and each.operator + each.target.source != ">&1"
        for each in redirects
    )


def _descriptor(each: Redirect) -> int:
    return int(each.descriptor or (0 if each.operator in _INPUTS else 1))


def _open(expander: Expander, each: Redirect, target: str) -> None:
    report, cwd, operator = expander.report, expander.state.cwd, each.operator
    shown = f"{each.descriptor}{operator}{target}"
    # /dev/stdout and /dev/stdin reopen the file behind a stream, so each must keep its direction.
    stream = _descriptor(each)
    if stream <= 2 and (stream == 0) != (operator in _INPUTS) and target != "-":
        report.opaque(f"the redirection {shown}", ["read", "write"])
    if operator in ("<&", ">&"):
        if target == "-" or (operator == ">&" and target in ("1", "2")):
            return
        if operator == "<&" or not re.fullmatch(r"[\w./]*[A-Za-z_][\w./-]*", target):  # >& expands twice
            report.opaque(f"the redirection {shown}")
            return
    if socket := re.fullmatch("/dev/(?:tcp|udp)/([^/]*)/.*", target):
        from toolsluice.effects.urls import host_effects

        report.add(*host_effects(socket[1]))
        report.opaque(f"the connection {shown}", ["host"])
        return
    if operator in _INPUTS:
        report.touch("read", target, cwd)
    if operator != "<":
        report.touch("write", target, cwd)
