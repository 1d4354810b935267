"""`toolsluice tools`: the registry."""

import json
from typing import TYPE_CHECKING

import click

from toolsluice.cli.options import common_options
from toolsluice.cli.printing import brief, emit, note, safe_json, say, table, write
from toolsluice.cli.rehearsing import agent_option, rehearse, stand_in_note, user_option
from toolsluice.cli.tool_import import import_
from toolsluice.cli.tool_lint import lint
from toolsluice.cli.tool_review import review
from toolsluice.errors import GateError
from toolsluice.tools.export import FORMATS
from toolsluice.tools.tool import Tool
from toolsluice.values import Json, dumps

if TYPE_CHECKING:
    from toolsluice.review.rehearsal import Rehearsal


@click.group()
def tools() -> None:
    """See the tools, and export them for a model's API."""


tools.add_command(import_)
tools.add_command(lint)
tools.add_command(review)


@tools.command("list")
@agent_option
@user_option
@common_options
def list_(
    agent: str | None, user: str | None, policy_file: str | None, app: str | None, as_json: bool
) -> None:
    """List every tool or, with --agent or --user, those that they might run."""
    rehearsal = rehearse(policy_file, app)
    chosen = _chosen(rehearsal, agent, user)
    if as_json:
        for tool in chosen:
            emit(_as_json(tool) | ({"stand_in": True} if tool.name in rehearsal.stand_ins else {}))
    elif chosen:
        table(("NAME", "RISK", "BEHAVIOR", "TAGS", "DESCRIPTION"), map(_row, chosen))
    else:
        say("There are no tools.")
    if assumed := [tool.name for tool in chosen if tool.name in rehearsal.stand_ins]:
        note(stand_in_note(*assumed))


@tools.command()
@click.argument("request", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(min=1), default=8, show_default=True, help="At most so many.")
@agent_option
@user_option
@common_options
def search(
    request: tuple[str, ...],
    limit: int,
    agent: str | None,
    user: str | None,
    policy_file: str | None,
    app: str | None,
    as_json: bool,
) -> None:
    """Show the tools that a session finds for a request, best first."""
    rehearsal = rehearse(policy_file, app, need_servers=True)
    if not any(tool.handler for tool in rehearsal.gate.tools):
        raise GateError("No tool here has a schema to search. Give --app, or a policy with [servers.*].")
    session = rehearsal.session(agent, user)
    found = session.search(" ".join(request), limit)
    if as_json:
        for tool in found:
            emit(_as_json(tool))
    elif found:
        table(("NAME", "RISK", "BEHAVIOR", "TAGS", "DESCRIPTION"), map(_row, found))
    elif session.available():
        say("No tool fits that request.")
    else:
        say("The policy gives this session no tools. Say whose it is with --agent and --user.")


@tools.command()
@click.option("--format", "form", type=click.Choice(FORMATS, case_sensitive=False), default="openai")
@agent_option
@user_option
@common_options
def export(
    form: str, agent: str | None, user: str | None, policy_file: str | None, app: str | None, as_json: bool
) -> None:
    """Print the list that a provider's API takes. Notes go to standard error."""
    from toolsluice.tools.export import export as declared

    rehearsal = rehearse(policy_file, app, need_servers=True)
    if not any(tool.handler for tool in rehearsal.gate.tools):
        raise GateError("No tool here has a schema to export. Give --app, or a policy with [servers.*].")
    chosen = _chosen(rehearsal, agent, user)
    exported = declared([tool for tool in chosen if tool.handler], form)
    if as_json:
        for declaration in exported.tools:
            emit(declaration)
    else:
        write(safe_json(json.dumps(json.loads(dumps(exported.tools)), indent=2, ensure_ascii=False)) + "\n")
    for remark in exported.notes:
        note(remark)
    if missing := [tool.name for tool in chosen if tool.name in rehearsal.stand_ins]:
        note(f"Left out, since only the policy names them: {', '.join(missing)}.")


def _chosen(rehearsal: "Rehearsal", agent: str | None, user: str | None) -> list[Tool]:
    if agent is None and user is None:
        return rehearsal.gate.tools
    return rehearsal.usable(rehearsal.session(agent, user))


def _row(tool: Tool) -> tuple[str, ...]:
    risk = "by effect" if tool.effects_only and not tool.profile.declared_risk else tool.risk
    summary = brief(tool.description.strip().partition("\n")[0], 70)
    return tool.name, risk, tool.behavior, ", ".join(sorted(tool.tags)) or "-", summary


def _as_json(tool: Tool) -> Json:
    names = ("name", "description", "behavior", "risk", "effects_only", "owner", "version", "input_schema")
    fields = {name: getattr(tool, name) for name in names}
    return {"id": tool.name, **fields, "tags": sorted(tool.tags), "kinds": dict(tool.kinds)}
