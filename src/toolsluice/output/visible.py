"""Text in which a person sees every character."""

_NAMED = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}

# Unicode files these under letters, marks and symbols, so Python calls them printable, but they draw nothing.
_BLANK = frozenset(
    chr(point)
    for first, last in (
        (0x034F, 0x034F),  # grapheme joiner
        (0x115F, 0x1160),  # Hangul fillers
        (0x17B4, 0x17B5),  # Khmer inherent vowels
        (0x180B, 0x180F),  # Mongolian variation selectors
        (0x2800, 0x2800),  # empty Braille cell
        (0x3164, 0x3164),  # Hangul filler
        (0xFE00, 0xFE0F),  # variation selectors
        (0xFFA0, 0xFFA0),  # half-width Hangul filler
        (0xFFFC, 0xFFFC),  # object replacement
        (0x1D159, 0x1D159),  # null notehead
        (0xE0100, 0xE01EF),  # more variation selectors
    )
    for point in range(first, last + 1)
)


def visible(text: str, *, keep_newlines: bool = False) -> str:
    """`text` with control, direction and invisible characters, and unusual spaces, written as escapes."""
    hidden = {char for char in set(text) if not char.isprintable() or char in _BLANK}
    if keep_newlines:
        hidden.discard("\n")
    return text.translate({ord(char): _escape(char) for char in hidden}) if hidden else text


def _escape(char: str) -> str:
    point = ord(char)
    if point <= 0xFF:
        return _NAMED.get(char, f"\\x{point:02x}")
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"
