"""`toolsluice audit`: the log."""

import csv
import io
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from toolsluice.cli.approvals import plain_id
from toolsluice.cli.options import F, common_options, moment, open_existing_gate, open_store
from toolsluice.cli.printing import counted, emit, json_line, local, note, say, write
from toolsluice.cli.records import CSV_COLUMNS, csv_row, show_record
from toolsluice.clock import iso
from toolsluice.durations import seconds
from toolsluice.errors import GateError
from toolsluice.store import chain
from toolsluice.store.audit import PAGE, Record
from toolsluice.values import Json, loads

ON_A_TERMINAL = 100  # records shown unless --last says otherwise
MAX_CHECKPOINT_CHARS = 2**28  # some three million sessions
_RECORD_ID = click.IntRange(0, 2**63 - 1)

# Each is a parameter of AuditLog.search.
_FILTERS = (
    click.option("--since", type=moment, metavar="TIME", help="From this date or time, or so long ago: 2h."),
    click.option("--until", type=moment, metavar="TIME", help="Before this time."),
    click.option("--agent", metavar="NAME"),
    click.option("--user", metavar="NAME"),
    click.option("--tool", metavar="NAME"),
    click.option("--approver", metavar="NAME"),
    click.option("--outcome", type=plain_id, metavar="WORD", help="A status or a code: refused, timeout."),
    click.option("--event", type=plain_id, metavar="WORD", help="Such as call, approved or undo."),
    click.option("--session", metavar="ID"),
    click.option("--trace", "trace_id", type=plain_id, metavar="ID", help="One call's records."),
    click.option(
        "--unenforced", is_flag=True, help="Calls that a rule on trial would have decided otherwise."
    ),
)


def _filters(command: F) -> F:
    for option in reversed(_FILTERS):
        command = option(command)
    return command


@click.group()
def audit() -> None:
    """Read, verify, export and prune the log."""


@audit.command()
@_filters
@click.option("--last", type=click.IntRange(1, 10**6), metavar="N", help="Only the newest N.")
@click.option("--full", is_flag=True, help="Show every field, as --trace does.")
@common_options
def show(
    last: int | None, full: bool, policy_file: str | None, app: str | None, as_json: bool, **filters: Any
) -> None:
    """Show the records that match every filter, oldest first."""
    log = open_store(policy_file, app).audit
    records: Iterator[Record] = log.search(**filters)
    if most := last or (ON_A_TERMINAL if sys.stdout.isatty() and not as_json else None):
        newest = list(islice(log.search(newest_first=True, **filters), most + 1))
        if len(newest) > most and not last:
            note(f"These are the newest {most}. For more, give --last N.")
        records = reversed(newest[:most])
    record = None
    for record in records:
        if as_json:
            emit(record.as_json())
        else:
            show_record(record, in_full=full or filters["trace_id"] is not None)
    if record is None and not as_json:
        say("No record matches.")


@audit.command()
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"], case_sensitive=False), default="jsonl")
@click.option("--after", type=_RECORD_ID, default=0, metavar="ID", help="The cursor: the last id you have.")
@_filters
@common_options
def export(
    form: str, after: int, policy_file: str | None, app: str | None, as_json: bool, **filters: Any
) -> None:
    """Write records to standard output, as JSON Lines or CSV."""
    if as_json and form == "csv":
        raise click.UsageError("Give either --json or --format csv.")
    records, count = open_store(policy_file, app).audit.search(after=after, **filters), 0
    if form == "csv":
        write(_csv([list(CSV_COLUMNS)]))
    while page := list(islice(records, PAGE)):
        write(
            _csv(list(map(csv_row, page))) if form == "csv" else "".join(json_line(r.as_json()) for r in page)
        )
        after, count = page[-1].id, count + len(page)
    note(f"Exported {counted(count, 'record')}. To go on from here: --after {after}")


def _csv(rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


@audit.command()
@click.option("--checkpoint", "path", metavar="FILE", help="Also prove that nothing up to this one is gone.")
@common_options
def verify(path: str | None, policy_file: str | None, app: str | None, as_json: bool) -> None:
    """Check that no record was edited, moved or taken out. Exits with 1 if one was."""
    against = None if path is None else _read_checkpoint(path)
    found = chain.verify(open_store(policy_file, app), against)
    size = f"{counted(found.records, 'record')} in {counted(found.sessions, 'session')}"
    if as_json:
        emit({"ok": not found.faults, **found._asdict()})
    elif found.faults:
        for fault in found.faults:
            say(fault)
        say(f"FAIL: the log is not as it was written ({size}).", mark="FAIL")
    else:
        say(f"ok: {size}, as they were written.", mark="ok")
        if path is None:
            note("Without --checkpoint, records cut from the end of a session would not show.")
    if found.faults:
        raise SystemExit(1)


def _read_checkpoint(path: str) -> Json:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            signed = loads(stream.read(MAX_CHECKPOINT_CHARS))
    except OSError as error:
        raise GateError(f"{path}: cannot read the checkpoint: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise GateError(f"{path}: not UTF-8 text. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise GateError(f"{path}: not what `audit checkpoint` prints: {error}.") from None
    if not isinstance(signed, dict):
        raise GateError(f"{path}: not what `audit checkpoint` prints.")
    return signed


@audit.command()
@common_options
def checkpoint(policy_file: str | None, app: str | None, as_json: bool) -> None:
    """Print the signed end of the log. Keep it elsewhere, for `verify --checkpoint`."""
    emit(chain.checkpoint(open_store(policy_file, app)))


@audit.command()
@click.option("--older-than", type=seconds, metavar="DURATION", help="Default: the policy's retention.")
@click.option("--yes", is_flag=True, help="Do not ask first on a terminal.")
@common_options
def prune(
    older_than: float | None, yes: bool, policy_file: str | None, app: str | None, as_json: bool
) -> None:
    """Erase old records, and what old calls carried. The rest stays verifiable."""
    gate = open_existing_gate(policy_file, app)
    age = older_than or gate.policy.retention
    if age is None:
        raise GateError('The policy sets no retention. Add `retention = "90d"`, or give --older-than.')
    if older_than is None and gate.store.is_shared:
        raise GateError(
            "All your projects share the default store, so one policy's retention does not apply to it. "
            "Give this project a `store` of its own or, to prune them all, give --older-than."
        )
    before = max(0.0, gate.store.now() - age)
    if not yes and sys.stdin.isatty():
        click.confirm(f"Erase all that this store recorded before {local(before)}?", abort=True, err=True)
    removed = chain.prune(gate.store, before)
    if as_json:
        emit({"before": iso(before), "records": removed})
    else:
        say(f"Erased {counted(removed, 'record')} from before {local(before)}.")
