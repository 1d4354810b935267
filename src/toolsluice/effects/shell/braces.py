"""Brace expansion, for the forms on which all versions of bash agree."""

import re

from toolsluice.effects.shell.syntax import Part, Text, Unreadable, Variable, Word

MAX_WORDS = 10_000
_MAX_GROUPS = 32
_OPEN, _COMMA, _CLOSE = (Text(character, False) for character in "{,}")
_SEQUENCE = r"(0|-?[1-9][0-9]{0,8})\.\.(0|-?[1-9][0-9]{0,8})|([a-z])\.\.([a-z])|([A-Z])\.\.([A-Z])"

Parts = tuple[Part, ...]


def expand_braces(word: Word) -> list[Parts]:
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in word.parts):
        return [word.parts]
    after = word.source.partition("{")[2]
    has_range = any(".." in inside for inside in re.findall(r"\{[^{}]*+\}", word.source))
    if "}" not in after or ("," not in after and not has_range):
        return [word.parts]
    atoms = tuple(atom for part in word.parts for atom in _atoms(part))
    # Braces expand first, so $a{b,c} names the variables ab and ac.
    joins_a_name = Text("$", False) in word.parts or re.search(
        r"\$\w*[{},]", re.sub(r"\$\{\w+\}", "", word.source)
    )
    if joins_a_name or atoms.count(_OPEN) > _MAX_GROUPS or any(_has_operand(atom) for atom in atoms):
        raise Unreadable(f"the braces in {word.source}")
    return _expand(atoms, word.source)


def _has_operand(part: Part) -> bool:
    return isinstance(part, Variable) and bool(part.operand)


def _atoms(part: Part) -> list[Part]:
    if not isinstance(part, Text) or part.quoted:
        return [part]
    return [Text(piece, False) for piece in re.split("([{,}])", part.text) if piece]


def _expand(atoms: Parts, source: str) -> list[Parts]:
    if _OPEN not in atoms:
        return [atoms]
    start = atoms.index(_OPEN)
    choices, end = _choices(atoms, start, source)
    tails = _expand(atoms[end + 1 :], source)
    words: list[Parts] = []
    for choice in choices:
        middles = _expand(choice, source)
        if (len(words) + len(middles) * len(tails)) * (1 + len(source) // 200) > MAX_WORDS:
            raise Unreadable(f"braces that give more than {MAX_WORDS:,} words")
        words += [(*atoms[:start], *middle, *tail) for middle in middles for tail in tails]
    return words


def _choices(atoms: Parts, start: int, source: str) -> tuple[list[Parts], int]:
    choices, depth, begin = [], 0, start + 1
    for place in range(start, len(atoms)):
        depth += (atoms[place] == _OPEN) - (atoms[place] == _CLOSE)
        if depth == 0 or (depth == 1 and atoms[place] == _COMMA):
            choices.append(atoms[begin:place])
            begin = place + 1
        if depth == 0:
            return (choices if len(choices) > 1 else _sequence(choices[0], source)), place
    raise Unreadable(f"the braces in {source}")


def _sequence(atoms: Parts, source: str) -> list[Parts]:
    text = atoms[0].text if len(atoms) == 1 and isinstance(atoms[0], Text) and not atoms[0].quoted else ""
    found = re.fullmatch(_SEQUENCE, text)
    if found is None:
        raise Unreadable(f"the braces in {source}")
    numbers = found[1] is not None
    first, last = (int(end) if numbers else ord(end) for end in text.split(".."))
    if abs(last - first) >= MAX_WORDS:
        raise Unreadable(f"braces that give more than {MAX_WORDS:,} words")
    step = 1 if last >= first else -1
    return [(Text(str(n) if numbers else chr(n), False),) for n in range(first, last + step, step)]
