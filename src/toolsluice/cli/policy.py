"""`toolsluice policy`: test, improve and look up the rules."""

from typing import TYPE_CHECKING

import click

from toolsluice.cli.approvals import plain_id
from toolsluice.cli.options import common_options, existing_store, load_app, moment, open_store, read_policy
from toolsluice.cli.printing import counted, document, emit, note, say
from toolsluice.cli.rehearsing import rehearse, stand_in_note
from toolsluice.errors import GateError, SessionError
from toolsluice.gate import Gate
from toolsluice.policy.model import PolicyTest
from toolsluice.policy.sources import FILE_NAME
from toolsluice.store.store import Store
from toolsluice.values import Json

if TYPE_CHECKING:
    from toolsluice.review.rehearsal import Rehearsal

_since = click.option(
    "--since", type=moment, metavar="TIME", help="Only calls from this time on, such as 7d."
)
_agent = click.option("--agent", metavar="NAME", help="Only this agent's calls.")


@click.group()
def policy() -> None:
    """Test, improve and look up the rules."""


@policy.command()
@click.option(
    "--replay", is_flag=True, help="Instead, show which recorded decisions this policy would change."
)
@_since
@_agent
@common_options
def test(
    replay: bool,
    since: float | None,
    agent: str | None,
    policy_file: str | None,
    app: str | None,
    as_json: bool,
) -> None:
    """Run the policy's [[tests]]. Exits with 1 if one fails."""
    if not replay and (since, agent) != (None, None):
        raise click.UsageError("--since and --agent go with --replay.")
    rehearsal = rehearse(policy_file, app)
    if replay:
        from toolsluice.cli.reviewing import show_replay

        store = _log(rehearsal, app)
        show_replay(rehearsal, store, store.audit.search(since=since, agent=agent), as_json)
        return
    results = [_run(rehearsal, number, one) for number, one in enumerate(rehearsal.policy.tests, 1)]
    for result in results:
        (emit if as_json else _show_result)(result)
    failed = sum(not result["passed"] for result in results)
    if not as_json:
        tally = f"{len(results) - failed} passed, {failed} failed."
        say(tally if results else "The policy loads, and its examples hold. It has no [[tests]].")
    if assumed := sorted({one.tool for one in rehearsal.policy.tests} & rehearsal.stand_ins):
        note(stand_in_note(*assumed))
    if failed:
        raise SystemExit(1)


def _run(rehearsal: "Rehearsal", number: int, test: PolicyTest) -> Json:
    case = {"id": number, "name": test.name, "tool": test.tool, "expect": test.expect}
    try:
        decision = rehearsal.session(test.agent, test.user).check(test.tool, test.arguments)
    except SessionError as error:  # not a denial, or a test that expects one would pass by mistake
        return case | {"passed": False, "decision": None, "code": None, "reasons": [str(error)]}
    return case | {"passed": decision.decision == test.expect} | decision.as_json()


def _show_result(result: Json) -> None:
    word = "pass" if result["passed"] else "FAIL"
    code = f" ({result['code']})" if result["code"] not in (None, "denied", "approval_required") else ""
    got = f"{result['decision'] or 'no decision'}{code}"
    outcome = got if result["passed"] else f"expected {result['expect']}, got {got}"
    say(f"{word}  {result['name']}: {result['tool']}: {outcome}", mark=word)
    for reason in () if result["passed"] else result["reasons"]:
        say(f"        {' '.join(reason.splitlines())}")


@policy.command()
@click.option("--min", "at_least", type=click.IntRange(1), default=3, help="Approvals that a rule needs (3).")
@_since
@_agent
@common_options
def suggest(
    at_least: int,
    since: float | None,
    agent: str | None,
    policy_file: str | None,
    app: str | None,
    as_json: bool,
) -> None:
    """Print narrow allow rules, as TOML, for what people keep approving."""
    from toolsluice.cli.reviewing import show_suggestions
    from toolsluice.review.suggest import suggest as proposed

    rehearsal = rehearse(policy_file, app)
    found = proposed(rehearsal, _log(rehearsal, app), at_least, since=since, agent=agent)
    show_suggestions(rehearsal, found, at_least, as_json)


def _log(rehearsal: "Rehearsal", app: str | None) -> Store:
    return existing_store(rehearsal.policy.store) if app is None else open_store(None, app)


@policy.command()
@click.argument("digest", required=False, type=plain_id)
@common_options
def show(digest: str | None, policy_file: str | None, app: str | None, as_json: bool) -> None:
    """Print the policy in force or, by the DIGEST in an audit record, the one that decided.

    The files that it extends come first, and credentials are masked.
    """
    if digest is None:
        current = load_app(app).policy if app and policy_file is None else read_policy(policy_file)
        if not current.paths:
            raise GateError(f"There is no {FILE_NAME} in force. Give --policy.")
        with Gate(policy=current, store="memory", partial=True) as gate:
            digest, text = current.digest, gate.store.policy_text(current.digest)
    else:
        text = open_store(policy_file, app).policy_text(digest)
    if text is None:
        raise GateError(
            f'The store has no policy "{digest}". A digest is the 16 digits of a record\'s "policy".'
        )
    if as_json:
        emit({"id": digest, "text": text})
    else:
        note(f"# policy {digest}")
        document(text)


@policy.command()
@common_options
def lint(policy_file: str | None, app: str | None, as_json: bool) -> None:
    """Find dead, shadowed and too-broad rules. Exits with 1 if there are any."""
    from toolsluice.policy.lint import lint as advice_on

    rehearsal = rehearse(policy_file, app)
    # A coding host has tools that nobody has listed, so a glob that matches none of ours is not dead.
    is_known = rehearsal.complete and not rehearsal.policy.preset
    advice = advice_on(
        rehearsal.policy, [t.profile for t in rehearsal.gate.declared_tools] if is_known else None
    )
    for one in advice:
        if as_json:
            emit(one._asdict())
        else:
            say(f"{one.rule}: {one.kind}: {one.message}")
    if not as_json:
        say(f"{counted(len(advice), 'problem')}." if advice else "No rule is dead, shadowed or too broad.")
    if advice:
        raise SystemExit(1)


@policy.command("import")
@click.option(
    "--from", "source", required=True, metavar="claude-code|opencode|codex", help="Whose file it is."
)
@click.argument("file")
@common_options
def import_(source: str, file: str, policy_file: str | None, app: str | None, as_json: bool) -> None:
    """Print another tool's permission rules as a policy. What does not fit goes to standard error."""
    from toolsluice.policy.importers import import_rules

    imported = import_rules(source, file)
    if as_json:
        emit(imported._asdict())
        return
    document(imported.toml)
    for remark in imported.notes:
        note(remark)
