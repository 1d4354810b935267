"""`toolsluice grants`."""

import click

from toolsluice.cli.approvals import plain_id
from toolsluice.cli.options import by_option, common_options, identify, open_existing_gate
from toolsluice.cli.printing import emit, say, table
from toolsluice.clock import iso
from toolsluice.durations import spoken
from toolsluice.store.grants import Grant
from toolsluice.values import Json


@click.group()
def grants() -> None:
    """See and revoke leave to run calls unasked."""


@grants.command("list")
@common_options
def list_(policy_file: str | None, app: str | None, as_json: bool) -> None:
    """List the grants that can still be used."""
    gate = open_existing_gate(policy_file, app)
    live = gate.grants.list(by=identify(gate.policy, None))
    if as_json:
        for grant in live:
            emit(_as_json(grant))
    elif live:
        heads = ("ID", "TOOL", "AGENT", "USER", "SESSION", "ARGUMENTS", "USES LEFT", "EXPIRES IN", "BY")
        table(heads, (_row(grant, gate.store.now()) for grant in live))
    else:
        say("There are no grants.")


@grants.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True, type=plain_id)
@by_option
@common_options
def revoke(
    ids: tuple[str, ...], by: str | None, policy_file: str | None, app: str | None, as_json: bool
) -> None:
    """End grants now: all of them or, if one cannot be, none."""
    gate = open_existing_gate(policy_file, app)
    who = identify(gate.policy, by)
    with gate.store.transaction(durable=True):
        revoked = [gate.grants.revoke(id, by=who) for id in dict.fromkeys(ids)]
    for grant in revoked:
        if as_json:
            emit(_as_json(grant))
        else:
            say(f"revoked  {grant.id}  {grant.tool}")


def _row(grant: Grant, now: float) -> tuple[str, ...]:
    arguments = f"as in {grant.request}" if grant.fingerprint else "any"
    reach = (grant.session or "any", arguments, str(grant.uses_left or "any"), spoken(grant.expires - now))
    return grant.id, grant.tool, grant.agent, grant.user or "-", *reach, grant.granted_by


def _as_json(grant: Grant) -> Json:
    fields = {name: value for name, value in grant._asdict().items() if name != "fingerprint"}
    return fields | {"any_arguments": grant.fingerprint is None, "expires": iso(grant.expires)}
