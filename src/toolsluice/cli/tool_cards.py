"""How `tools review` shows a tool, and asks a person about it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click
import msgspec

from toolsluice.cli.printing import brief, note, say, say_lines
from toolsluice.errors import GateError, RegistryError
from toolsluice.policy.model import ToolSettings
from toolsluice.registry import Registry
from toolsluice.tools.tool import Tool
from toolsluice.values import Json, dumps
from toolsluice.vetting.applying import reviewed
from toolsluice.vetting.edits import edited
from toolsluice.vetting.fields import leaves
from toolsluice.vetting.lint import Remark
from toolsluice.vetting.lock import Pin
from toolsluice.vetting.offers import Offer, Shelf
from toolsluice.vetting.proposals import Proposal, hinted

_STATES = {"new": "new, held back", "changed": "changed, held back"}
_MENU = """\
[a]ccept, [d]rop, [s]kip or [q]uit; [all] accepts the rest of a server too. Or first make a change:
  risk low   behavior read_only   tags a,b   kind ARGUMENT=url   description TEXT
  limit ARGUMENT={"maximum": 20}   limit ARGUMENT=false   example TEXT"""
EDITS = ("behavior", "risk", "tags", "kind", "description", "limit", "example")


class Card(NamedTuple):
    shelf: Shelf
    offer: Offer
    proposal: Proposal
    remarks: Sequence[Remark]

    @property
    def name(self) -> str:
        return self.offer.tool.name

    @property
    def is_suspect(self) -> bool:
        return any(remark.is_alarming for remark in self.remarks)

    def changed(self, edits: Sequence[tuple[str, str]]) -> "Card":
        review = edited(self.proposal.review, edits)
        return self._replace(proposal=Proposal(review, "your changes")) if edits else self

    def outcome(self) -> Tool:
        """The tool as the gate would have it. Raises GateError if the review does not fit."""
        tool, policy = reviewed(self.offer.tool, self.proposal.review, self.shelf.policy), self.shelf.policy
        return next(iter(Registry([tool], policy._replace(preset=None))))

    def pin(self, state: str) -> Pin:
        if state == "dropped":
            return Pin("dropped", self.offer.definition)
        self.outcome()
        return Pin("accepted", self.offer.definition, self.proposal.review)

    def as_json(self) -> Json:
        offer = self.offer
        return {
            "id": self.name,
            "server": offer.server.name,
            "state": offer.state,
            "definition": offer.definition,
            "diff": offer.diff() if offer.state == "changed" else [],
            "proposal": msgspec.to_builtins(self.proposal.review),
            "source": self.proposal.source,
            "lint": [{"kind": remark.kind, "message": remark.message} for remark in self.remarks],
        }

    def summary(self) -> str:
        try:
            tool = self.outcome()
        except RegistryError as error:
            return f"does not fit, so start again with --afresh. {error}"
        parts = [f"{tool.risk} risk", tool.behavior]
        parts += [f"tags {', '.join(sorted(tool.tags))}"] * bool(tool.tags)
        parts += [f"{field} is a {kind}" for field, kind in tool.kinds.items()]
        parts += ["hidden until an ask rule names it"] * (tool.risk == "critical")
        settings = self.shelf.policy.tools.get(self.name, ToolSettings())
        return "; ".join(parts + [f"[tools.{self.name}] has the last word"] * (settings != ToolSettings()))

    def show(self) -> None:
        say(f"{self.name} ({self.offer.server.name}): {_STATES.get(self.offer.state, self.offer.state)}")
        for line in self._lines():
            say(f"  {line}")
        say()

    def _lines(self) -> Iterator[str]:
        offer, review = self.offer, self.proposal.review
        yield from (f"| {line}" for line in offer.tool.description.split("\n"))
        for field, schema in leaves(offer.tool.input_schema, starred=True):
            rest = {key: value for key, value in schema.items() if key not in ("description", "title")}
            yield f"| {field} {brief(rest, 200)} {schema.get('description', '')}"
        yield from offer.diff() if offer.state == "changed" else ()
        yield from (f"lint: {remark.kind}: {remark.message}" for remark in self.remarks)
        if hint := hinted(offer):
            yield f"the server calls it {hint}"
        yield f"proposed, from {self.proposal.source}: {self.summary()}"
        for what in ("description", "limits", "examples"):
            if value := getattr(review, what):
                yield f"  {what}: {dumps(value)}"


def converse(cards: Sequence[Card]) -> None:
    """Each answer is saved at once, so that stopping loses none."""
    say_lines(_MENU)
    waiting = list(cards)
    while waiting:
        say()
        answer, card = _answer(waiting.pop(0))
        if answer == "q":
            return
        chosen = [card]
        if answer == "all":
            chosen += [other for other in waiting if _goes_along(other, card)]
            waiting = [other for other in waiting if not _goes_along(other, card)]
        if answer != "s":
            settle(chosen, "dropped" if answer == "d" else "accepted")


def _goes_along(other: Card, card: Card) -> bool:
    return other.shelf is card.shelf and not other.is_suspect and other.offer.state != "changed"


def settle(cards: Sequence[Card], state: str, *, quiet: bool = False) -> None:
    """All are checked before any is saved."""
    pins = [card.pin(state) for card in cards]
    for shelf in dict.fromkeys(card.shelf for card in cards):
        shelf.record({c.offer.key: pin for c, pin in zip(cards, pins, strict=True) if c.shelf is shelf})
    for card in () if quiet else cards:
        say(f"Dropped {card.name}" if state == "dropped" else f"Accepted {card.name}: {card.summary()}")


def _answer(card: Card) -> tuple[str, Card]:
    card.show()
    while True:
        word, _, text = click.prompt("a, d, s, q, all or a change", type=str).strip().partition(" ")
        word = {"accept": "a", "drop": "d", "skip": "s", "quit": "q"}.get(word.lower(), word.lower())
        if word in ("d", "s", "q") and not text:
            return word, card
        if word not in EDITS and (text or word not in ("a", "all")):
            note(f"Answer a, d, s, q or all, or begin with one of: {', '.join(EDITS)}.")
            continue
        try:
            trial = card.changed([(word, text)] if word in EDITS else [])
            trial.outcome()
        except GateError as error:
            note(str(error))
            continue
        if word not in EDITS:
            return word, card
        card = trial
        card.show()
