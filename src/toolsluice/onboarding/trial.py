"""Starts the servers once before any client is rewired, so that none loses a server or a rule by it."""

import os
from collections.abc import Callable, Sequence

from toolsluice.errors import GateError
from toolsluice.gateway.environment import expanded
from toolsluice.gateway.shelving import shelves
from toolsluice.onboarding.carrying import known_value
from toolsluice.onboarding.clients import Config, variables_of
from toolsluice.onboarding.rewiring import served_by
from toolsluice.onboarding.rules import Rules
from toolsluice.onboarding.survey import Move, left_alone
from toolsluice.policy.model import Policy, Server
from toolsluice.registry import Registry
from toolsluice.vetting import shipped
from toolsluice.vetting.lint import lint
from toolsluice.vetting.lock import Pin
from toolsluice.vetting.offers import Shelf

Say = Callable[[str], object]


def tried(moves: Sequence[Move], policy: Policy, rules: Rules, say: Say) -> list[Move]:
    """Those that can go ahead. Their tools are pinned. Raises GateError if the gateway would not start."""
    for move in moves:
        for name, text in move.variables.items():
            if (value := known_value(move.config, text)) is not None:
                os.environ[name] = value
    wanted = {move.server.name for move in moves} | {n for move in moves for n in served_by(move.config)}
    ready = [server for server in policy.servers if server.name in wanted and _can_start(server)]
    found = {shelf.server.name: shelf for shelf in shelves(policy, ready)}
    failed = {server.name for server in ready} - found.keys()
    going: list[Move] = []
    for move in moves:
        beside = [other for other in going if other.config is move.config]
        if move.server.name in failed:
            why: str | None = "it did not start here"
        else:
            why = _clash(move, beside, found) or _lost_rule(move, found.get(move.server.name), policy, rules)
        if why:
            say(left_alone(move.config, move.name, why))
        else:
            going.append(move)
    for name in dict.fromkeys(move.server.name for move in going):
        if name in found:
            _accept_shipped(found[name], say)
        else:
            say(f'Not tried: "{name}", because only its client has one of its variables.')
    registry = Registry([], policy).extended(tool for one in found.values() for tool in one.served(say))
    if len(found) == len(policy.servers):
        registry.verify_policy()
    return going


def _can_start(server: Server) -> bool:
    try:
        for text in (*server.env.values(), *server.headers.values(), server.url or ""):
            expanded(text)
    except GateError:
        return False
    return True


def _clash(move: Move, beside: Sequence[Move], found: dict[str, Shelf]) -> str | None:
    def tools(server: str) -> set[str]:
        return {offer.tool.name for offer in found[server].offers} if server in found else set()

    name = move.server.name
    for other in (*served_by(move.config), *(other.server.name for other in beside)):
        if other != name and (both := tools(name) & tools(other)):
            advice = f'Add prefix = "{name}_" under [servers.{name}], and apply again'
            return f'"{other}" has a tool {min(both)} too. {advice}'
    for variables in (_given(move.config), *(other.variables for other in beside)):
        if both := {key for key, value in move.variables.items() if variables.get(key, value) != value}:
            return f"the gateway's entry has another value for {min(both)}"
    return None


def _given(config: Config) -> dict[str, str]:
    return variables_of(config.entries.get(config.gateway_name) or {})


def _lost_rule(move: Move, shelf: Shelf | None, policy: Policy, rules: Rules) -> str | None:
    client = move.config.client
    if shelf is None and rules.limits(client, move.name):
        return "the client has rules for its tools, which cannot be checked until its variables are set here"
    for offer in shelf.offers if shelf else ():
        if decision := rules.lost(move.config, move.name, offer.key, offer.tool.name, policy):
            advice = (
                f'Add a rule with decision = "{decision}" and tool = "{offer.tool.name}", and apply again'
            )
            return f"a rule on {offer.key} would no longer match under the gateway's name. {advice}"
    return None


def _accept_shipped(shelf: Shelf, say: Say) -> None:
    """Only for tools that nobody has decided on, and that have not changed."""
    shelf.pin(say)
    hiding = {one.tool for one in lint(offer.tool for offer in shelf.offers) if one.is_alarming}
    pins = {
        offer.key: Pin("accepted", offer.definition, review)
        for offer in shelf.offers
        if offer.state == "unreviewed" and offer.tool.name not in hiding
        if (review := shipped.review_of(offer.server, offer.tool)) and review.behavior
    }
    if pins:
        shelf.record(pins)
    waiting = sum(offer.state == "unreviewed" for offer in shelf.offers)
    parts = [f"{len(pins)} accepted from the shipped metadata"] * bool(pins)
    parts += [f"{waiting} that ask until they are reviewed"] * bool(waiting)
    for name in sorted(hiding):
        say(f"Warning: {name} may be hiding something from you. See: toolsluice tools review {name}")
    say(f'Pinned the tools of "{shelf.server.name}"{": " * bool(parts)}{", ".join(parts)}.')
