"""Puts recorded calls to another policy, and says where the log knows too little to be sure."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolsluice.effects.links import inside
from toolsluice.errors import SessionError
from toolsluice.output.masking import MARK
from toolsluice.policy.decision import Decision, denial
from toolsluice.policy.model import DEFAULT_AGENT, Policy
from toolsluice.review.rehearsal import Rehearsal
from toolsluice.session import Session
from toolsluice.store.audit import Record
from toolsluice.store.store import Store
from toolsluice.tools.fields import steps
from toolsluice.tools.tool import Tool
from toolsluice.user import User
from toolsluice.values import Arguments, Json, dumps, loads

# Why a call was not replayed at all.
CUT = "the log does not hold the whole arguments"
ELSEWHERE = "made outside this policy's workspace"
NO_TOOL = "the tool is not among those loaded"
# Why a replayed decision may be wrong.
MASKED = "part of the arguments is masked"
STAND_IN = "the tool's own risk, tags and kinds are not loaded"
ROLES = "the log does not hold the user's roles and attributes"
HISTORY = "the decision rested on earlier calls of the session"

_FROM_HISTORY = re.compile(r"this session|untrusted output|auto mode")


class Replayed(NamedTuple):
    record: Record
    after: Decision | None  # None if it could not be replayed
    doubt: str | None = None

    @property
    def was(self) -> str:
        return _strength(self.record.detail["decision"], self.record.detail.get("hard"))

    @property
    def now(self) -> str | None:
        return self.after and _strength(self.after.decision, self.after.hard)

    @property
    def changed(self) -> bool:
        granted = "grant" in self.record.detail  # the policy asked; it was a person who allowed
        return self.now not in (None, self.was) and not (granted and self.now == "ask")


def decided(records: Iterable[Record]) -> Iterator[Record]:
    """The first record of each call that holds the policy's decision."""
    seen: set[str | None] = set()
    for record in records:
        if "decision" in record.detail and record.trace_id not in seen:
            seen.add(record.trace_id)
            yield record


def replay(rehearsal: Rehearsal, store: Store, record: Record) -> Replayed:
    """Files are judged as they are now, and the call as the first of its session."""
    name, cwd = record.tool or "", record.detail.get("cwd")
    if cwd and not inside(cwd, rehearsal.policy.workspace):  # projects share the default store
        return Replayed(record, None, ELSEWHERE)
    if cwd and rehearsal.policy.preset:
        rehearsal.meet(name)
    elif not rehearsal.complete:
        rehearsal.assume(name)
    tool = rehearsal.tool(name)
    if tool is None:
        return Replayed(record, None, NO_TOOL)
    arguments = _arguments(record, tool)
    if arguments is None:
        return Replayed(record, None, CUT)
    try:
        after = _session(rehearsal, store, record).check(name, arguments, cwd=cwd)
    except SessionError as error:
        return Replayed(record, denial("not_permitted", str(error)))
    return Replayed(record, after, _doubt(rehearsal, record, arguments, after))


def _strength(verdict: str, hard: object) -> str:
    return "hard ask" if verdict == "ask" and hard else verdict


def _arguments(record: Record, tool: Tool) -> Arguments | None:
    """The bound arguments, whose dates stay put, with each path as written: deny rules see that too."""
    bound, sent = record.detail.get("arguments"), _sent(record.detail.get("raw"))
    if bound is None:  # the call was refused before its arguments were read
        return sent
    if not isinstance(bound, dict):
        return None
    paths = [field for field, kind in tool.kinds.items() if kind in ("read_path", "write_path")]
    return bound | {key: sent[key] for field in paths if sent for key, _ in steps(sent, field)}


def _sent(raw: Json) -> Arguments | None:
    try:
        sent = loads(raw) if raw else {}
    except (ValueError, RecursionError):
        return None
    return sent if isinstance(sent, dict) else None


def _session(rehearsal: Rehearsal, store: Store, record: Record) -> Session:
    stored = store.sessions.get(record.session)
    agent, *sub_agents = stored.agents if stored else (record.agent or DEFAULT_AGENT,)
    user = record.user and (rehearsal.policy.users.get(record.user) or User(record.user, (), record.tenant))
    return rehearsal.session(agent, user, sub_agents=tuple(sub_agents), mode=stored.mode if stored else None)


def _doubt(rehearsal: Rehearsal, record: Record, arguments: Arguments, after: Decision) -> str | None:
    policy = rehearsal.policy
    if record.user and record.user not in policy.users and _looks_at_users(policy):
        return ROLES
    if after.code == "not_permitted":
        return None
    if MARK in dumps(arguments):
        return MASKED
    if record.tool in rehearsal.stand_ins and not (after.decision == "deny" and after.rule):
        return STAND_IN
    if after.decision != "deny" and _FROM_HISTORY.search(str(record.detail.get("reasons"))):
        return HISTORY
    return None


def _looks_at_users(policy: Policy) -> bool:
    conditions = (rule.when.source for layer in policy.layers for rule in layer.rules if rule.when)
    reads = any(re.search(r"\buser\b(?!\.(?:id|tenant)\b)", source) for source in conditions)
    return reads or any(layer.roles for layer in policy.layers)
