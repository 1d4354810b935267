"""`toolsluice serve`: the MCP gateway."""

import click

from toolsluice.cli.options import app_option, open_gate, policy_option


@click.command(context_settings={"allow_interspersed_args": False})
@policy_option
@app_option
@click.option("--agent", metavar="NAME", help="The policy's agent. Default: its only one.")
@click.option("--user", metavar="NAME", help="The policy's user. Default: the system's user name.")
@click.option(
    "--wait",
    type=click.IntRange(0, 600),
    default=0,
    metavar="SECONDS",
    help="How long a call that asks waits for an answer. Default: 0.",
)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def serve(
    policy_file: str | None,
    app: str | None,
    agent: str | None,
    user: str | None,
    wait: int,
    command: tuple[str, ...],
) -> None:
    """Be an MCP server on stdio, in front of the policy's [servers.*] or of one COMMAND."""
    from toolsluice.gateway.running import run
    from toolsluice.gateway.server import Options
    from toolsluice.gateway.stdio import claimed

    with claimed() as stdio, open_gate(policy_file, app) as gate:  # first, since an application may print
        run(gate, stdio, command, Options(agent, user, app, wait))
