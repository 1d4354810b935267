"""A change to a file's content, as a unified diff."""

import difflib
import io

_MOST_PAIRS = 25_000_000  # matching is quadratic at worst; past this, a changed stretch is shown whole
_CONTEXT = 3


def unified(name: str, before: bytes | None, after: bytes | None) -> str:
    """None stands for no file."""
    head = f"--- {'/dev/null' if before is None else name}\n+++ {'/dev/null' if after is None else name}\n"
    old, new = _lines(before or b""), _lines(after or b"")
    if old is None or new is None:
        return f"{head}binary content: {len(before or b''):,} bytes before, {len(after or b''):,} after\n"
    start = max(0, _shared(old, new) - _CONTEXT)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) * len(new) <= _MOST_PAIRS:
        groups = [
            list(group) for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)
        ]
    lines = []
    for group in groups:
        (_, first, _, new_first, _), (_, _, last, _, new_last) = group[0], group[-1]
        spans = _span(start + first, last - first), _span(start + new_first, new_last - new_first)
        lines.append(f"@@ -{spans[0]} +{spans[1]} @@\n")
        for change, a, b, c, d in group:
            lines += [(" " if change == "equal" else "-") + line for line in old[a:b]]
            lines += [] if change == "equal" else ["+" + line for line in new[c:d]]
    return head + "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)


def _lines(content: bytes) -> list[str] | None:
    """Odd bytes show as escapes, so that a stray one cannot make a script pass as binary."""
    is_binary = content.count(b"\0", 0, 8192) > min(len(content), 8192) // 1000 + 2
    return None if is_binary else io.StringIO(content.decode(errors="backslashreplace"), "\n").readlines()


def _shared(old: list[str], new: list[str]) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )


def _span(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"
