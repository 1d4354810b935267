"""The options that commands share, and the gate that they name."""

import os
import sys
from importlib import import_module

import click

from toolsluice.errors import GateError
from toolsluice.gate import Gate
from toolsluice.policy.sources import FILE_NAME, nearest_policy

policy_option = click.option(
    "--policy", "policy_file", metavar="FILE", help=f"The policy file. Default: the nearest {FILE_NAME}."
)
app_option = click.option("--app", metavar="MODULE:GATE", help="The application's own Gate, with its tools.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")


def open_gate(policy_file: str | None, app: str | None = None) -> Gate:
    """The application's gate or else one with the policy and its store, but no Python tools."""
    if app is None:
        return Gate(policy=policy_file or nearest_policy(), partial=True)
    module, _, name = app.partition(":")
    sys.path.insert(0, os.getcwd())
    try:
        gate = getattr(import_module(module), name or "gate")
    except (ImportError, AttributeError) as error:
        raise GateError(f"--app {app}: {error}.") from None
    if not isinstance(gate, Gate):
        raise GateError(f"--app {app}: it is a {type(gate).__name__}, not a Gate.")
    return gate
