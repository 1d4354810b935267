"""`toolsluice hook`."""

from typing import TYPE_CHECKING

import click

from toolsluice.output.visible import visible

if TYPE_CHECKING:
    from toolsluice.hooks.wiring import Scope

_HOSTS = {"claude-code": "Claude Code", "opencode": "OpenCode"}

host_choice = click.Choice(list(_HOSTS), case_sensitive=False)
scope_choice = click.Choice(["project", "user"], case_sensitive=False)
managed_option = click.option("--managed", is_flag=True, help="The administrator's settings, for every user.")


@click.group()
def hook() -> None:
    """Gate a coding agent's own tools."""


@hook.command()
@click.argument("host", type=host_choice)
@click.option("--scope", type=scope_choice, help="This project, which is the default, or all of this user's.")
@managed_option
@click.option(
    "--policy", metavar="FILE", help="The policy. Default: the scope's own, written if there is none."
)
@click.option("--agent", help="The policy's agent that the host acts as.")
def install(host: str, scope: "Scope | None", managed: bool, policy: str | None, agent: str | None) -> None:
    """Make a host call the gate. Its other settings stay as they are."""
    from toolsluice.hooks import install as installing

    if scope and managed:
        raise click.UsageError("Give --scope or --managed, not both.")
    for line in installing.install(host, "managed" if managed else scope or "project", policy, agent):
        click.echo(visible(line))


def _add_host(host: str, title: str) -> None:
    """`__main__` runs these without click. They are here for `--help`."""

    @hook.command(host, help=f"Answer one event of {title}, from standard input. Any fault exits with 2.")
    @click.option("--policy", metavar="FILE", help="The policy. Default: the nearest when the session began.")
    @click.option("--agent", help="The policy's agent that the host acts as.")
    @click.option("--workspace", metavar="FOLDER", help="The project, for a policy that serves many.")
    @click.option("--deadline", metavar="SECONDS", help="When to give up and stop the call. Default: 20.")
    def answer(**options: str | None) -> None:
        from toolsluice.hooks.watchdog import watch

        watch(host, [f"--{name}={value}" for name, value in options.items() if value is not None])


for _host in _HOSTS.items():
    _add_host(*_host)
