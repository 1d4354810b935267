"""Finds what can be recognised by its form: keys, tokens, card numbers, IDs, phones and addresses."""

import binascii
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from toolsluice.output import assignments
from toolsluice.output.cues import CREDENTIAL, CUES, MARK, Span, fold
from toolsluice.output.patterns import START, compiled

_VENDOR_KEYS = (
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic and many others
    r"[sr]k_(?:live|test)_\w{10,}|whsec_[\w+/=]{20,}",  # Stripe
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}",
    r"(?:xox[a-z]|xapp)-[\w-]{10,}",  # Slack
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|LTAI[A-Za-z0-9]{12,}|AKID[A-Za-z0-9]{28,}",  # AWS, Alibaba, Tencent
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:hf_|npm_|gsk_|xai-|shpat_|shpss_|dop_v1_)[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}|hvs\.[\w-]{24,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"eyJ[\w-]{8,}(?:\.[\w-]{2,}|\.\.[\w-]+)(?:\.[\w-]+){0,3}",  # JWT, also unsigned, encrypted or cut off
)
_VENDOR_KEY = rf"{START}({'|'.join(_VENDOR_KEYS)})|hooks\.slack\.com/services/\w+/\w+/(\w+)"
_AUTHORIZATION = rf"{START}(?i:(bearer|basic)) +([\w.~+/-]{{8,}}=*)"
_URL_PASSWORD = r":(?:\\?/){2}[^\s:/?#\"'\\\[]*:([^\s/?#\"\\]+)@"
_OPTION_VALUE = r"""(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'\\;|&]+))"""
_USER = r"(?:-[a-zA-Z]*u|--user|--proxy-user)[ =]*"
_USER_PASSWORD = rf"""\s{_USER}(?:"[^\s:"]*:([^"\n]+)"|'[^\s:']*:([^'\n]+)'|\\?"?[\w.@-]*:{_OPTION_VALUE})"""
_COMMAND = r"(curl|mysql|mariadb|sshpass)(?:\\\r?\n|[^\n])*"
_KEY_MARKER = r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_KEY_LINE = r"[A-Za-z0-9+/]{20,}={0,2}"
_KEY_LINE_GAP = 160  # room for line numbers, a file name or the headers of an encrypted key
_ISSUER = (
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}"
    r"|(?:35\d\d|6011|6[245]\d\d)\d{12,15}"
)
_UUID = r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_RESIDENT_ID = r"[1-8]\d{5}[ -]?(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])[ -]?\d{3}[\dXx]"
_PHONE = (
    r"(\+[1-9](?:[ .-]?\(?\d\)?){7,14}|\(\d{3}\) ?\d{3}[ .-]\d{4})\b"
    rf"|{START}(1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}}"
    r"|(?:1-)?[2-9]\d\d[ .-]\d{3}[ .-]\d{4}|0\d{2,3}-\d{7,8})\b"
)
_EMAIL = r"(?:\\[nrt]|\\u[0-9a-fA-F]{4})?([\w.%+-]+@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,})"


def find(data: bytes, kinds: Iterable[str], fields: frozenset[str]) -> Iterator[Span]:
    """Spans may overlap, and come in no order."""
    folded = fold(data)
    for kind in kinds:
        cued = any(cue in folded for cue in CUES[kind])
        if kind == "assignment":
            yield from assignments.find(data, fields) if cued or fields else ()
        elif cued:
            replacement = CREDENTIAL if kind not in _PERSONAL else f"{MARK} {kind}]"
            yield from ((start, end, replacement) for start, end in _FINDERS[kind](data))


_Places = Iterator[tuple[int, int]]


def _captured(pattern: str, data: bytes, start: int = 0, end: int | None = None) -> _Places:
    """Where each match has its one group."""
    for match in compiled(pattern).finditer(data, start, end):
        yield match.span(match.lastindex)


def _vendor_keys(data: bytes) -> _Places:
    for start, end in _captured(_VENDOR_KEY, data):
        if not compiled(r"sk(?:-[a-z]{1,15}){3,}").fullmatch(data, start, end):  # a slug or a CSS class
            yield start, end


def _authorizations(data: bytes) -> _Places:
    for match in compiled(_AUTHORIZATION).finditer(data):
        token = match[2].rstrip(b".")
        if match[1].lower() == b"basic":
            real = _is_login(token)
        else:
            real = len(token) >= 24 or not compiled(r"[A-Z]?[a-z_/-]+|[A-Z_]+").fullmatch(token)
        if real:
            yield match.start(2), match.start(2) + len(token)


def _is_login(token: bytes) -> bool:
    try:
        login = binascii.a2b_base64(token + b"==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _literal(data: bytes, places: _Places) -> _Places:
    return ((start, end) for start, end in places if not assignments.is_placeholder(data[start:end]))


def _command_options(data: bytes) -> _Places:
    for command in compiled(_COMMAND).finditer(data):
        line = command[0]
        if b"curl" in line:
            yield from _literal(data, _captured(_USER_PASSWORD, data, *command.span()))
        if b"mysql" in line or b"mariadb" in line:
            first = command.start() + min(at for at in map(line.find, (b"mysql", b"mariadb")) if at >= 0)
            yield from _literal(data, _captured(rf" -p{_OPTION_VALUE}", data, first, command.end()))
        yield from _literal(data, _captured(rf"sshpass +-p *{_OPTION_VALUE}", data, *command.span()))


def _private_keys(data: bytes) -> _Places:
    """What lies between the markers, or beside the one that is left of a key that was cut off."""
    markers = [(match[1], *match.span()) for match in compiled(_KEY_MARKER).finditer(data)]
    edges = [(b"", 0, 0), *markers, (b"", len(data), len(data))]
    for (before, outer_start, start), (after, end, outer_end) in pairwise(edges):
        opened, closed = before == b"BEGIN", after == b"END"
        if not opened and not closed:
            continue
        lines = [match.span() for match in compiled(_KEY_LINE).finditer(data, start, end)]
        if opened and closed:
            if lines or compiled(r"(?:\s|\\[nr]|[\w+/=.])+").fullmatch(data, start, end):
                yield outer_start, outer_end
        elif opened:
            reach = _reach(start, lines)
            stub = compiled(r"(?:\r?\n|\\[nr])+[\w+/=]+(?m:\r?$)").match(data, reach, end)
            if stub or reach > start:
                yield outer_start, stub.end() if stub else reach
        elif (reach := _reach(end, [(last, first) for first, last in reversed(lines)])) < end:
            yield reach, outer_end


def _reach(position: int, lines: list[tuple[int, int]]) -> int:
    for near, far in lines:
        if abs(near - position) > _KEY_LINE_GAP:
            break
        position = far
    return position


def _cards(data: bytes) -> _Places:
    # A run may hold more than the card: a row number before it, an expiry date or another card after it.
    for start, end in _captured(rf"{START}(\d(?:[ -]?\d){{12,}})\b", data):
        if _inside_a_word(data, start, end):
            continue
        groups = data[start:end].replace(b"-", b" ").split()
        for index, group in enumerate(groups):
            for count in (1, 3, 4, 5) if len(group) >= 4 else ():
                if _is_card(taken := groups[index : index + count]):
                    yield start, start + len(b" ".join(taken))
            start += len(group) + 1


def _inside_a_word(data: bytes, start: int, end: int) -> bool:
    """Whether the digits are a number's fraction or part of a UUID."""
    before = data[max(start - 24, 0) : start]
    if before.endswith(b".") and before[-2:-1].isdigit():
        return True
    offset = start - len(before)
    uuid = compiled(_UUID).search(data, offset, start + 36)
    return bool(uuid and uuid.start() <= start and end <= uuid.end())


def _is_card(groups: list[bytes]) -> bool:
    digits = b"".join(groups)
    if not 13 <= len(digits) <= 19 or digits[0] not in b"23456":
        return False
    if len(groups) > 1 and (len(groups[0]) != 4 or any(len(group) not in (4, 6) for group in groups[:-1])):
        return False
    doubled = digits[-2::-2].translate(_DOUBLED)
    luhn = sum(digits[::-2] + doubled) - len(digits) * ord("0")
    return luhn % 10 == 0 and bool(compiled(_ISSUER).fullmatch(digits))


def _national_ids(data: bytes) -> _Places:
    for start, end in _captured(rf"{START}({_RESIDENT_ID})\b", data):
        *digits, check = data[start:end].translate(None, b" -").upper()
        total = sum((digit - ord("0")) << (17 - place) for place, digit in enumerate(digits))
        if b"10X98765432"[total % 11] == check:  # ISO 7064 MOD 11-2
            yield start, end
    for start, end in _captured(rf"{START}(\d{{3}}-\d\d-\d{{4}}(?:-\d+)*)\b", data):
        area, group, serial, *more = data[start:end].split(b"-")
        issued = area not in (b"000", b"666") and group != b"00" and serial != b"0000"
        if issued and not more and not _continues_a_number(data[max(start - 2, 0) : start]):
            yield start, end


def _continues_a_number(before: bytes) -> bool:
    return before[:1].isdigit() and before[1:] == b"-"


_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")
_PERSONAL = ("card", "national id", "phone", "email")
_FINDERS: dict[str, Callable[[bytes], _Places]] = {
    "vendor key": _vendor_keys,
    "private key": _private_keys,
    "authorization": _authorizations,
    "url password": lambda data: _literal(data, _captured(_URL_PASSWORD, data)),
    "command option": _command_options,
    "card": _cards,
    "national id": _national_ids,
    "phone": lambda data: _captured(_PHONE, data),
    "email": lambda data: _captured(_EMAIL, data),
}
