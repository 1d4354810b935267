"""Notices a guarded file or host in an argument whose meaning is not known."""

import re
import shlex

from toolsluice.effects.effect import Effect
from toolsluice.effects.links import MAX_PATH
from toolsluice.effects.shell.report import Report
from toolsluice.effects.shell.values import Unknown

_MAX_PIECES = 16


def concern_about(report: Report, argument: str, cwd: str) -> str | None:
    """Why no allow rule may cover a command with this argument, if there is a reason."""
    for name in (argument.paths or ()) if isinstance(argument, Unknown) else _names_in(argument):
        if re.match(r"[\w+.-]+://", name):
            effects = tuple(effect._replace(guarded=None) for effect in connections(name))
        else:
            effects = report.look("read", name, cwd) + report.look("write", name, cwd)
        seen = (effect for effect in effects if effect.kind != "opaque")
        if any(effect.protected or effect.guarded or report.site.watched(effect) for effect in seen):
            return f"a command that names {shlex.quote(name)}, which is guarded"
    return None


def connections(url: str) -> tuple[Effect, ...]:
    from toolsluice.effects.urls import url_effects  # few commands need it, and the hook starts cold

    return url_effects(url)


def _names_in(argument: str) -> list[str]:
    """The argument, and what may be a name inside it: --file=x, -fx, @x, x:y, file://x."""
    if len(argument) > MAX_PATH or "\n" in argument:
        return []
    names = [argument, argument.partition("=")[2], *re.split("[=@:,]", argument)[:_MAX_PIECES]]
    if argument.startswith("-") and not argument.startswith("--"):
        names.append(argument[2:])
    return [name for name in dict.fromkeys(names) if name and not name.startswith("-")]
