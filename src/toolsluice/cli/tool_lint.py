"""`toolsluice tools lint`."""

import click

from toolsluice.cli.options import common_options
from toolsluice.cli.printing import counted, emit, say
from toolsluice.cli.rehearsing import rehearse
from toolsluice.errors import GateError


@click.command()
@click.option("--ignore", multiple=True, metavar="KIND[:TOOL]", help="Leave out such remarks. Takes globs.")
@common_options
def lint(ignore: tuple[str, ...], policy_file: str | None, app: str | None, as_json: bool) -> None:
    """Find tools that would mislead a model. Exits with 1 if there are any."""
    from toolsluice.policy.model import covers
    from toolsluice.vetting.lint import lint as remarks_on

    tools = [tool for tool in rehearse(policy_file, app, need_servers=True).gate.tools if tool.handler]
    if not tools:
        raise GateError("No tool here has a schema to check. Give --app, or a policy with [servers.*].")
    ignored = [pattern if ":" in pattern else f"{pattern}:*" for pattern in ignore]
    remarks = [one for one in remarks_on(tools) if not covers(ignored, f"{one.kind}:{one.tool}")]
    for one in remarks:
        if as_json:
            emit({"id": f"{one.kind}:{one.tool}", **one._asdict()})
        else:
            say(f"{one.tool}: {one.kind}: {one.message}")
    if not as_json:
        say(f"{counted(len(remarks), 'problem')} in {counted(len(tools), 'tool')}.")
    if remarks:
        raise SystemExit(1)
