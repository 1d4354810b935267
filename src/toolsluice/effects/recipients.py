"""Whom a message would reach: every address of a list, and never the display name."""

import re

from toolsluice.effects.effect import Effect, opaque
from toolsluice.effects.hosts import ascii_name, parse_host

MAX_RECIPIENTS = 10_000

_QUOTED = r'"[^"\\\x00-\x1f]*+"'
_ADDRESS = r"""[^\s\x00-\x1f"(),:;<>@\[\]\\]++@[^\s\x00-\x1f"(),:;<>@\[\]\\]++"""
_DISPLAY_NAME = rf"""(?:{_QUOTED}|\([^\x00-\x1f"()<>@,;\\]*+\)|[^\x00-\x1f"(),:;<>@\[\]\\])*+"""
_MAILBOX = re.compile(rf"{_DISPLAY_NAME}<({_ADDRESS})>|({_ADDRESS})")
_ITEM = re.compile(rf"(?:{_QUOTED}|[^,;])++")
_HANDLE = re.compile(r'@[\w.-]+|[^\x00-\x1f"<>@＠﹫]+')  # a telephone number, a channel, an account
_SEPARATORS = re.compile(r"""[\s\x00-\x1f"(),:;<>\[\]\\?=]+""")


def recipient_effects(text: str) -> tuple[Effect, ...]:
    if max(text.count(mark) for mark in "@,;") > MAX_RECIPIENTS:
        return (opaque(f"more than {MAX_RECIPIENTS:,} recipients", "recipient"),)
    items = (item.strip(" \t") for item in _ITEM.findall(text.strip()))
    return tuple(effect for item in items if item for effect in _item_effects(item))


def _item_effects(item: str) -> list[Effect]:
    if mailbox := _MAILBOX.fullmatch(item):
        if effect := _address_effect(mailbox[1] or mailbox[2]):
            return [effect]
    elif _HANDLE.fullmatch(item):
        return [Effect("recipient", item)]
    # Mail programs differ on the rest, so deny rules see each address that one might find in it.
    found = (_address_effect(word) for word in _SEPARATORS.split(item) if "@" in word)
    return [
        *(effect._replace(allowable=False) for effect in found if effect),
        opaque(f"the recipient {item[:200]!r} is not a plain address", "recipient"),
    ]


def _address_effect(address: str) -> Effect | None:
    local, _, domain = address.rpartition("@")
    try:
        name, disputed = ascii_name(domain), parse_host(domain).disputed
    except ValueError:
        return None
    untagged = local.partition("+")[0]
    spellings = [f"{untagged}@{name}"] if untagged != local else []
    # Some servers pass `user%other@relay` and `other!user@relay` on, and some libraries decode `=?...?=`.
    relayed = "%" in local or "!" in local or "=?" in local
    if "%" in local:
        spellings.append("@".join(local.rsplit("%", 1)))
    return Effect(
        "recipient", f"{local}@{name}", spellings=tuple(spellings), allowable=not (relayed or disputed)
    )
