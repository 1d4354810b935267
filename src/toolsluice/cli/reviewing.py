"""Prints what a replay found, and the rules that are suggested."""

from collections import Counter
from collections.abc import Iterable

from toolsluice.cli.printing import brief, counted, document, emit, local, note, say
from toolsluice.clock import iso
from toolsluice.output.visible import visible
from toolsluice.review.rehearsal import Rehearsal
from toolsluice.review.replay import Replayed, decided, replay
from toolsluice.review.suggest import Suggestion, Suggestions
from toolsluice.store.audit import Record
from toolsluice.store.store import Store
from toolsluice.values import Json, dumps


def show_replay(rehearsal: Rehearsal, store: Store, records: Iterable[Record], as_json: bool) -> None:
    tally: Counter[str] = Counter()
    doubts: Counter[str] = Counter()
    for record in decided(records):
        one = replay(rehearsal, store, record)
        tally["uncertain" if one.doubt else "changed" if one.changed else "same"] += 1
        if one.doubt:
            doubts[f"{'uncertain' if one.after else 'not replayed'}: {one.doubt}"] += 1
        if as_json and (one.changed or one.doubt):
            emit(_as_json(one))
        elif one.changed:
            _show_change(one)
    tell = note if as_json else say
    total = counted(tally.total(), "recorded decision")
    tell(
        f"{total}: {tally['changed']} would change, {tally['same']} would not, {tally['uncertain']} in doubt."
    )
    for doubt, count in doubts.most_common():
        tell(f"  {count} {doubt}")


def _as_json(one: Replayed) -> Json:
    record = one.record
    call = {name: getattr(record, name) for name in ("id", "trace_id", "session", "agent", "user", "tool")}
    was = {name: record.detail.get(name) for name in ("decision", "rule", "policy")}
    return call | {
        "time": iso(record.time),
        "arguments": _arguments(record),
        "was": was | {"hard": one.was == "hard ask"},
        "now": one.after and one.after.as_json(),
        "changed": one.changed if one.after else None,
        "doubt": one.doubt,
    }


def _show_change(one: Replayed) -> None:
    record, change = one.record, f"{one.was} -> {one.now}{'?' if one.doubt else ''}"
    call = f"{record.tool} {brief(_arguments(record), 60)}"
    say(f"{local(record.time)}  {record.trace_id}  {change:18}  {call}", mark=one.now)
    for reason in one.after.reasons[:3] if one.after else ():
        say(f"    {brief(' '.join(reason.splitlines()), 200)}")
    if one.doubt:
        say(f"    uncertain: {one.doubt}")


def _arguments(record: Record) -> Json:
    return record.detail.get("arguments", record.detail.get("raw"))


def show_suggestions(rehearsal: Rehearsal, found: Suggestions, at_least: int, as_json: bool) -> None:
    for number, one in enumerate(found.rules, 1):
        if as_json:
            emit({"id": number, **one._asdict(), "toml": _table(one)})
        else:
            document("\n" + _table(one))
    if not found.rules:
        note(f"No rule to suggest: nothing that one could safely allow has {counted(at_least, 'approval')}.")
    if found.withheld:
        note(f"Withheld {counted(found.withheld, 'rule')} that would allow something once refused.")
    for cause, count in found.unread.most_common():
        note(f"Left out {counted(count, 'approval')}: {cause}.")
    if found.rules and len(rehearsal.policy.layers) > 1:
        note(
            "Each file of a policy decides on its own, so the files that this one extends need the rules too."
        )


def _table(suggestion: Suggestion) -> str:
    free = f" It takes any {', '.join(suggestion.free)}." if suggestion.free else ""
    lines = [visible(f"# {counted(suggestion.approvals, 'approval')}, and no refusal.{free}"), "[[rules]]"]
    return "\n".join(lines + [f"{key} = {_string(value)}" for key, value in suggestion.rule.items()]) + "\n"


def _string(text: str) -> str:
    if '"' in text and "'" not in text and visible(text) == text:
        return f"'{text}'"
    return "".join(char if visible(char) == char else f"\\U{ord(char):08x}" for char in dumps(text))
