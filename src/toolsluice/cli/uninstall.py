"""`toolsluice uninstall`."""

from typing import TYPE_CHECKING

import click

from toolsluice.cli.hook import host_choice, managed_option, scope_choice
from toolsluice.output.visible import visible

if TYPE_CHECKING:
    from toolsluice.hooks.wiring import Scope


@click.command()
@click.argument("host", type=host_choice, required=False)
@click.option("--scope", type=scope_choice, help="Only this project's settings, or only the user's.")
@managed_option
def uninstall(host: str | None, scope: "Scope | None", managed: bool) -> None:
    """Put back what `hook install` changed: by default for every host, in all your projects."""
    from toolsluice.hooks import install as installing
    from toolsluice.hooks.wiring import HOSTS

    if scope and managed:
        raise click.UsageError("Give --scope or --managed, not both.")
    scopes: list[Scope] = ["managed"] if managed else [scope] if scope else ["project", "user"]
    line = None
    for line in installing.uninstall([host] if host else HOSTS, scopes, everywhere=scope is None):
        click.echo(visible(line))
    if line is None:
        click.echo("The hook was not installed there. Nothing was changed.")
