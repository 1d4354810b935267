"""`toolsluice init`."""

import os

import click

from toolsluice.cli.printing import say
from toolsluice.errors import GateError
from toolsluice.onboarding.clients import CLIENTS
from toolsluice.policy.sources import FILE_NAME


@click.command()
@click.option("--apply", is_flag=True, help="Also start the servers once, and rewire the clients.")
@click.option("--client", "clients", multiple=True, type=click.Choice(CLIENTS), help="Only this client.")
@click.option("--scope", type=click.Choice(["project", "user"]), help="Only those configurations.")
@click.option(
    "--policy", "policy_file", default=FILE_NAME, metavar="FILE", help=f"Default: {FILE_NAME} here."
)
def init(apply: bool, clients: tuple[str, ...], scope: str | None, policy_file: str) -> None:
    """Write a policy from your MCP clients' servers and rules, and point them at the gateway."""
    from toolsluice.onboarding.steps import initialise

    try:
        initialise(os.path.abspath(policy_file), clients, scope, say, apply=apply)
    except OSError as error:
        raise GateError(f"{error.filename}: {error.strerror}.") from None
