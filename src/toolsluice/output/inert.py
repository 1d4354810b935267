"""What may be hidden from an approver.

A model writes the arguments, so it can dress anything as a credential. Only a single word is hidden, and
only one that could not be a command, a path, a host or a recipient, nor a piece of one.
"""

from collections.abc import Iterable, Iterator

from toolsluice.output.cues import CREDENTIAL, Span
from toolsluice.output.patterns import compiled

_LONGEST_TOP_LEVEL_DOMAIN = 24
_PROGRAM_OR_ADDRESS = r"[a-z_-]+|-.*|(?:python|pip|perl|php|ruby|lua|sqlite|base|bzip)\d+|\d{8,10}|0[xX]\w+"
_CONTEXT = 200


def is_word(text: bytes) -> bool:
    """Whether `text`, standing alone, holds no shell syntax and names no place."""
    if not compiled(r"[\w+=!#%^./-]+").fullmatch(text):
        return False
    if b"." in text and (b"/" in text or len(text.rpartition(b".")[2]) <= _LONGEST_TOP_LEVEL_DOMAIN):
        return False
    if compiled(r"%[0-9a-fA-F]{2}").search(text):  # could spell a dot or a slash
        return False
    if b"/" in text:  # base64 has slashes, but many more capitals than a path
        capitals = sum(map(bytes.isupper, (text[at : at + 1] for at in range(len(text)))))
        return len(text) >= 32 and capitals * 5 >= len(text)
    return True


def parts(data: bytes, spans: Iterable[Span]) -> Iterator[Span]:
    """The parts of `spans` that are safe to hide."""
    expanded = set(compiled(r"\$\{?!?(\w+)").findall(data))
    for start, end, _ in spans:
        if data.startswith(b"----", start):
            yield from _key_lines(data, start, end)
            continue
        if data.endswith(b";", start, end):
            end -= 1
        before = data[max(start - _CONTEXT, 0) : start]
        # In TOKEN=reboot; $TOKEN the value is the command.
        variable = compiled(r"""(\w+)=["']?$""").search(before)
        if variable and variable[1] in expanded and end - start < 20:
            continue
        if is_word(data[start:end]) and _stands_apart(before, data[start:end], data[end : end + _CONTEXT]):
            yield start, end, CREDENTIAL


def _stands_apart(before: bytes, word: bytes, after: bytes) -> bool:
    # A shell joins quoted pieces into one word.
    before, after = before.rstrip(b"\"'\\"), after.lstrip(b"\"'\\")
    if compiled(r"//[^\s/@]*:$").search(before) and after.startswith(b"@"):  # a URL's password
        return True
    if compiled(r"[\w@/$-]|[.:][\w$]|\xe3\x80\x82|\xef\xbc\x8e|\xef\xbd\xa1").match(after):
        return False
    if compiled(r"[\w.@/-]$").search(before) and not before.endswith((b" -p", b"\\n")):
        return False
    own_word = not before.endswith((b"=", b":", b" -p"))
    return not (own_word and compiled(_PROGRAM_OR_ADDRESS).fullmatch(word))


def _key_lines(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The lines of a key block that are key material. Whatever else stands in the block is shown."""
    for match in compiled(r"(?:\\n)?([^\s\\]+)").finditer(data, start, end):
        line = match[1]
        encoded = compiled(r"[A-Za-z0-9+/]{32,}=*|[A-Za-z0-9+/]+=+").fullmatch(line)
        if encoded and is_word(line) and data[match.end() : match.end() + 1] not in (b".", b"@"):
            yield match.start(1), match.end(1), CREDENTIAL
