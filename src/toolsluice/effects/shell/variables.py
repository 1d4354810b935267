"""Which variables a command may set without changing what runs."""

import os
import re

from toolsluice.effects.shell.report import Report
from toolsluice.effects.shell.values import State, is_known


def check_export(report: Report, name: str, value: str) -> None:
    """Programs obey more variables than anyone can list, so it is the harmless ones that are listed."""
    plain = (
        is_known(value) and re.fullmatch(r"[\w.,:*@=+/ -]*", value) and ".." not in value and value[:1] != "/"
    )
    if not (plain and report.knowledge.variable_is("exportable", f"{name}={value}")):
        report.opaque(f"{name}={value}, which may change what runs")


def assign(report: Report, state: State, name: str, value: str) -> State:
    """Set a shell variable. If it is already exported, programs see the new value too."""
    knowledge = report.knowledge
    if not (name.isascii() and name.isidentifier() and is_known(name)):
        report.opaque(f"the variable {name}")
    elif (
        name in os.environ
        or knowledge.variable_is("steering", name)
        or knowledge.variable_is("exportable", name + "=")
    ):
        check_export(report, name, value)
    return state.assign(name, value)
