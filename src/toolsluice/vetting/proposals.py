"""What a review starts from. A guess never makes a tool milder than it is unreviewed."""

from typing import NamedTuple

from msgspec.structs import replace

from toolsluice.policy.model import Policy, ToolSettings
from toolsluice.tools.profile import Behavior, Kind
from toolsluice.vetting import shipped
from toolsluice.vetting.applying import is_graded
from toolsluice.vetting.fields import is_free_text, leaves, words
from toolsluice.vetting.lock import Review
from toolsluice.vetting.offers import Offer

_READS = {"get", "list", "read", "search", "find", "show", "describe", "view", "count", "check", "lookup"}
_CRITICAL = {
    "delete": {"delete", "destroy", "purge", "erase", "wipe", "truncate"},
    "payment": {"pay", "refund", "charge", "payment", "payout", "withdraw"},
    "permissions": {"grant", "revoke", "permission", "permissions", "chmod", "chown"},
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("url", "urls"), "url"),
    **dict.fromkeys(("recipient", "recipients", "cc", "bcc"), "recipient"),
    **dict.fromkeys(("command", "cmd"), "shell"),
    **dict.fromkeys(("password", "passphrase"), "secret"),
}
_TAGS = {"url": "network", "recipient": "network", "shell": "shell"}
_PATHS = {"path", "paths", "filepath", "dir", "directory", "cwd"}
_ELSEWHERE = {"owner", "repo", "bucket", "project", "branch", "host", "url", "id"}


class Proposal(NamedTuple):
    review: Review
    source: str


def propose(offer: Offer, policy: Policy, *, trust_hints: bool = False, afresh: bool = False) -> Proposal:
    tool = offer.tool
    if offer.pin and offer.pin.review and not afresh:
        return Proposal(offer.pin.review, "the earlier review")
    if (known := shipped.review_of(offer.server, tool)) and known.behavior:
        return Proposal(known, f"the shipped metadata for {shipped.family(offer.server.command)}")
    settings = policy.tools.get(tool.name, ToolSettings())
    behavior = settings.behavior or (trust_hints and hinted(offer)) or tool.behavior
    name = set(words(offer.key))
    reads = behavior == "read_only" or hinted(offer) == "read_only"
    kinds = known.kinds if known else _kinds(offer, "read_path" if reads else "write_path")
    tags = {_TAGS[kind] for kind in kinds.values() if kind in _TAGS}
    review = Review(kinds=kinds, tags=tuple(sorted(tags)))
    if is_graded(settings):
        return Proposal(review, f"[tools.{tool.name}], and its arguments")
    if behavior != "read_only" and name.isdisjoint(_READS):
        tags |= {"write", *(tag for tag, signs in _CRITICAL.items() if name & signs)}
    return Proposal(replace(review, behavior=behavior, tags=tuple(sorted(tags))), "its name and arguments")


def hinted(offer: Offer) -> Behavior | None:
    """What the server says of the tool."""
    hints = offer.definition.get("annotations")
    if isinstance(hints, dict) and hints.get("readOnlyHint") is True:
        return "read_only"
    return "idempotent" if isinstance(hints, dict) and hints.get("idempotentHint") is True else None


def _kinds(offer: Offer, path_kind: Kind) -> dict[str, Kind]:
    fields = dict(leaves(offer.tool.input_schema))
    last = {field: "".join(words(field)[-1:]) for field in fields}
    # The gate makes a path absolute, which would break one that lies in a repository or a bucket.
    is_local = offer.server.command and _ELSEWHERE.isdisjoint(last.values())
    known = _KINDS | dict.fromkeys(_PATHS if is_local else (), path_kind)
    return {f: known[last[f]] for f, schema in fields.items() if last[f] in known and is_free_text(schema)}
