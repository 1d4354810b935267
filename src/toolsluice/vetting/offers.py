"""A server's tools beside their pins: which are served, and which are held back."""

import difflib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Literal, NamedTuple

from toolsluice.errors import RegistryError
from toolsluice.policy.model import Policy, Server
from toolsluice.tools.tool import Tool
from toolsluice.values import Json, canonical, dumps
from toolsluice.vetting import shipped
from toolsluice.vetting.applying import reviewed
from toolsluice.vetting.lock import Lock, Pin, Pins, Review, legible

_MOST_REPORTED = 20  # tools of one server, and lines of one diff
_MOST_COMPARED = 1000  # lines; difflib's time grows with their square, and the gateway would wait for it


class Offer(NamedTuple):
    """One tool, as its server offers it now."""

    server: Server
    tool: Tool
    definition: dict[str, Json]
    pin: Pin | None

    @property
    def key(self) -> str:
        return self.tool.name.removeprefix(self.server.prefix)

    @property
    def state(self) -> Literal["new", "changed", "unreviewed", "accepted", "dropped"]:
        if self.pin is None:
            return "new"
        if self.pin.state == "dropped":
            return "dropped"
        if canonical(self.pin.definition) != canonical(self.definition):
            return "changed"
        return "accepted" if self.pin.state == "accepted" else "unreviewed"

    def diff(self) -> list[str]:
        before = legible(self.pin.definition).split("\n") if self.pin else []
        after = legible(self.definition).split("\n")
        if len(before) * len(after) > _MOST_COMPARED**2:
            return list(_coarse_diff(before, after))
        lines = difflib.unified_diff(before, after, n=2, lineterm="")
        return [line for line in lines if not line.startswith(("---", "+++"))]


class Shelf:
    """One server's offers. The tools that have no handler cannot run, and are not among them.

    `claims` has, by a tool's name, whatever else the server says of it: `annotations`, an output schema, or
    where its calls go. It is pinned with the description and the input schema.
    """

    def __init__(
        self, policy: Policy, server: Server, tools: Iterable[Tool], claims: Mapping[str, Mapping[str, Json]]
    ) -> None:
        self.policy, self.server, self.lock = policy, server, Lock(policy)
        self._name = server.name
        if all(server.name != known.name or server.command != known.command for known in policy.servers):
            # `-- COMMAND` has no name of its own, and its words may hold a credential.
            self._name += f" {hashlib.sha256(json.dumps(server.command).encode()).hexdigest()[:12]}"
        self._tools = list(tools)
        self.offers = [
            Offer(server, tool, _definition(tool, claims.get(tool.name, {})), None)
            for tool in self._tools
            if tool.handler
        ]
        pins = self.lock.pins(self._name)
        self._is_first_sight = pins is None
        self._hold_to({o.key: Pin("seen", o.definition) for o in self.offers} if pins is None else pins)

    def pin(self, say: Callable[[str], object]) -> None:
        """Pin a server that is seen for the first time."""
        if self._is_first_sight:
            try:
                self._hold_to(self.lock.first_sight(self._name, self._pins))
            except OSError as error:
                say(
                    f'warning: the tools of server "{self.server.name}" are not pinned, so a change will go '
                    f"unnoticed. {self.lock.path} and the state folder cannot be written: {error.strerror}."
                )

    def record(self, pins: Pins) -> None:
        self.lock.record(self._name, pins, self._pins)
        self._hold_to(self._pins | pins)

    def served(self, say: Callable[[str], object]) -> list[Tool]:
        """Each tool as it was reviewed. One that is held back has no handler: a policy may still name it."""
        usable: dict[str, Tool] = {}
        for offer in self.offers:
            try:
                if offer.pin and offer.state in ("accepted", "unreviewed"):
                    usable[offer.tool.name] = reviewed(offer.tool, _in_force(offer), self.policy)
            except RegistryError as error:
                say(f"{offer.tool.name} is held back: its review in {self.lock.path} does not fit. {error}")
        for line in self._report():
            say(line)
        return [usable.get(t.name) or Tool.hosted(t.name, owner=self.server.name) for t in self._tools]

    def _hold_to(self, pins: Pins) -> None:
        self._pins = pins
        self.offers = [offer._replace(pin=pins.get(offer.key)) for offer in self.offers]

    def _report(self) -> Iterator[str]:
        held = [offer for offer in self.offers if offer.state in ("new", "changed")]
        for offer in held[:_MOST_REPORTED]:
            what = "is new" if offer.state == "new" else "has changed"
            yield f'server "{self.server.name}": {offer.tool.name} {what}, and is held back.'
            diff = offer.diff()
            yield from (f"  {line}" for line in diff[:_MOST_REPORTED])
            yield from ["  ..."] * (len(diff) > _MOST_REPORTED)
        if held:
            where = f" --policy {self.policy.paths[-1]}" if self.policy.paths else ""
            which = "" if self._name == self.server.name else " -- COMMAND"
            yield f"To see and release the {len(held)} held back: toolsluice tools review{where}{which}"


def _coarse_diff(before: list[str], after: list[str]) -> Iterator[str]:
    """Everything from the first difference to the last."""

    def alike(pairs: Iterable[tuple[str, str]]) -> int:
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    start = alike(zip(before, after, strict=False))
    end = alike(zip(reversed(before[start:]), reversed(after[start:]), strict=False))
    for sign, lines in (("-", before), ("+", after)):
        yield from (sign + line for line in lines[start : len(lines) - end])


def _definition(tool: Tool, claims: Mapping[str, Json]) -> dict[str, Json]:
    stated = {name: value for name, value in claims.items() if value is not None}
    whole = {**stated, "description": tool.description, "input_schema": tool.input_schema}
    return dict(json.loads(dumps(whole)))  # as it will read back from the lock


def _in_force(offer: Offer) -> Review:
    if offer.pin and offer.state == "accepted":
        return offer.pin.review or Review()
    known = shipped.review_of(offer.server, offer.tool)
    return Review(kinds=known.kinds) if known else Review()
