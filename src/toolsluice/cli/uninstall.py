"""`toolsluice uninstall`."""

import os
from typing import TYPE_CHECKING

import click

from toolsluice.cli.hook import host_choice, managed_option, scope_choice
from toolsluice.output.visible import visible

if TYPE_CHECKING:
    from toolsluice.hooks.wiring import Scope


@click.command()
@click.argument("host", type=host_choice, required=False)
@click.option("--scope", type=scope_choice, help="Only this project's settings, or only the user's.")
@click.option("--all", "everywhere", is_flag=True, help="In your other projects too.")
@managed_option
def uninstall(host: str | None, scope: "Scope | None", everywhere: bool, managed: bool) -> None:
    """Put back what `hook install` and `init --apply` changed, for this project and this user."""
    from toolsluice.hooks import install as installing
    from toolsluice.hooks.wiring import HOSTS
    from toolsluice.onboarding.rewiring import restore

    if scope and managed:
        raise click.UsageError("Give --scope or --managed, not both.")
    scopes: list[Scope] = ["managed"] if managed else [scope] if scope else ["project", "user"]
    line = None
    for line in () if host or managed else restore(scope, None if everywhere else os.getcwd()):
        click.echo(visible(line))
    for line in installing.uninstall([host] if host else HOSTS, scopes, everywhere=everywhere):
        click.echo(visible(line))
    if line is None:
        click.echo("toolsluice is not installed in any client there. For other projects, give --all.")
