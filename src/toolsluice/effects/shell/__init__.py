"""The effects of a bash command line. It is parsed and followed, never run."""

from toolsluice.effects.effect import Effect, Site, opaque
from toolsluice.effects.shell.knowledge import read_command_file
from toolsluice.effects.shell.report import EVERYTHING, Report
from toolsluice.effects.shell.syntax import Unreadable
from toolsluice.effects.shell.values import State
from toolsluice.effects.shell.walk import Walker
from toolsluice.errors import PolicyError

__all__ = ["analyse_command", "read_command_file"]

MAX_LENGTH = 1_000_000


def analyse_command(text: str, site: Site) -> tuple[Effect, ...]:
    """Never raises. What is not understood is an opaque effect, beside all that could be seen."""
    if len(text) > MAX_LENGTH:
        return (opaque(f"a command of more than {MAX_LENGTH:,} characters", *EVERYTHING),)
    try:
        report = Report(site)
    except PolicyError as error:
        return (opaque(str(error), *EVERYTHING),)
    if "\0" in text or "\x01" in text or "\x7f" in text:  # bash drops the first, and quotes with the others
        report.opaque("a control character")
    try:
        if not report.in_workspace(site.cwd):  # as if by `cd`: rules for this project's tests stay in it
            report.touch("read", site.cwd, "/", names_only=True)
        Walker(report).whole(text.replace("\0", ""), State(site.cwd))
        report.check_own_writes()
    except Unreadable as error:
        report.opaque(str(error))
    except Exception as error:  # fail closed, and keep what was found so that deny rules still hold
        report.opaque(f"the analysis failed: {error!r}")
    return report.effects or (Effect("run", ":", (":",), harmless=True),)
