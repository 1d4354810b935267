"""The patterns of a `run` rule.

An allow rule matches the words as they stand. A deny or ask rule matches however they are arranged.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

from toolsluice.effects.effect import Effect

UNSEEN_PROGRAMS = ("command", "builtin", "time")  # the shell's own: only the command behind them is an effect

_LONGEST_CLUSTER = 4  # -rfv is three options; find's -delete is one
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")


class CommandPatterns:
    """Whole words. A last `*` is any further arguments or none; any other `*` is a glob within one word."""

    def __init__(self, patterns: Sequence[str], *, generous: bool, home: str = "~") -> None:
        self.generous = generous
        written = [_words(pattern) for pattern in patterns]
        # A command is judged after the shell has expanded it, so `rm -rf ~` names the home folder itself.
        expanded = [tuple(_HOME.sub(lambda _: home, word) for word in words) for words in written]
        self.patterns = tuple(dict.fromkeys(written + expanded))

    def matches(self, effect: Effect) -> bool:
        if effect.kind != "run":
            return False
        match = _generously if self.generous else _exactly
        if any(match(pattern, form) for form in self._forms(effect) for pattern in self.patterns):
            return True
        # A pattern that spells out a global option, such as `git -C /srv *`, needs the words as typed.
        spelling = [p for p in self.patterns if self.generous and p[1:] and _is_option(p[1])]
        return any(_generously(pattern, _split(effect.target)) for pattern in spelling)

    def names(self, effect: Effect) -> bool:
        """Whether a pattern gives this very command, with no wildcard."""
        return any(form in self.patterns for form in self._forms(effect))

    def _forms(self, effect: Effect) -> Iterator[tuple[str, ...]]:
        yield effect.words or _split(effect.target)
        if not self.generous:
            yield _split(effect.target)  # with its global options
        for spelling in effect.spellings:
            # An allow rule may include the wrappers that were typed in front: `uv run pytest *`.
            if self.generous or spelling.endswith(" " + effect.target):
                yield _split(spelling)


def _words(pattern: str) -> tuple[str, ...]:
    try:
        words = shlex.split(pattern)
    except ValueError as error:
        raise ValueError(f"command pattern {pattern!r}: {str(error).lower()}") from None
    if not words or not words[0]:
        raise ValueError(
            'a command pattern is empty. Write a program and its arguments, such as "git status *"'
        )
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", "_", pattern.strip())
    if operator := re.search(r"[;&|<>\n`]+|\$\(", unquoted):
        raise ValueError(
            f"command pattern {pattern!r} holds the shell operator {operator[0]!r}. Each command of a line is"
            " judged on its own: write one pattern for each, or quote the character if it is text"
        )
    if space := re.search(r"[^\S \t]", unquoted):
        raise ValueError(f"command pattern {pattern!r} holds the space {space[0]!r}. Type a plain one")
    if re.match(r"\w+=", words[0]):
        raise ValueError(f"command pattern {pattern!r} starts with a variable. Start it with the program")
    return tuple(words)


def _split(command: str) -> tuple[str, ...]:
    """Undo `shlex.join`, in linear time."""
    if "'" not in command:
        return tuple(command.split(" "))
    words = re.findall(r"""(?:'[^']*'|"'"|[^ '"]+)+""", command)
    return tuple(re.sub(r"""'([^']*)'|"(')\"""", r"\1\2", word) for word in words)


def _glob(pattern: str, word: str) -> bool:
    if "*" not in pattern:
        return pattern == word
    head, *middle, tail = pattern.split("*")
    at, end = len(head), len(word) - len(tail)
    if at > end or not word.startswith(head) or not word.endswith(tail):
        return False
    for piece in middle:
        at = word.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return True


def _exactly(pattern: tuple[str, ...], words: tuple[str, ...]) -> bool:
    if pattern[-1] == "*":
        pattern = pattern[:-1]
        words = words[: len(pattern)]
    if len(pattern) != len(words):
        return False
    if pattern and pattern[0] != "*" and ("/" in pattern[0]) != ("/" in words[0]):
        return False  # `python*` names programs on PATH, not python/evil
    for place, (wanted, word) in enumerate(zip(pattern, words, strict=True)):
        if place == 0:
            wanted, word = wanted.removeprefix("./"), word.removeprefix("./")
        climbs = wanted != "*" and word.split("/").count("..") > wanted.split("/").count("..")
        if climbs or not _glob(wanted, word):
            return False
    return True


def _generously(pattern: tuple[str, ...], words: tuple[str, ...]) -> bool:
    if not (_glob(_program(pattern[0]), _program(words[0])) and _same_folder(pattern[0], words[0])):
        return False
    wanted, given = _separated(pattern[1:]), _separated(words[1:])
    options = [word for word in given if _is_option(word)]
    if not all(_has_option(word, options) for word in wanted if _is_option(word)):
        return False

    # Leading plain words are subcommands and keep their place. Words after an option or a `*`, and paths,
    # may stand anywhere.
    anchored = next(
        (n for n, word in enumerate(wanted) if not re.fullmatch(r"\w[\w:*-]*", word)), len(wanted)
    )
    floating = [word for word in wanted[anchored:] if word != "*" and not _is_option(word)]
    open_ended = bool(floating) or "*" in pattern
    operands = [
        (word, n > 0 and _is_option(given[n - 1])) for n, word in enumerate(given) if not _is_option(word)
    ]
    for rest in _after_subcommands(wanted[:anchored], operands):
        found = all(any(_same_operand(want, word) for word, _ in rest) for want in floating)
        if found and (open_ended or all(may_be_value for _, may_be_value in rest)):
            return True
    return False


def _after_subcommands(
    subcommands: list[str], operands: list[tuple[str, bool]]
) -> Iterator[list[tuple[str, bool]]]:
    """What is left for each way to find the subcommands. A word after an option may be its value."""
    places = {0}
    for subcommand in subcommands:
        reached, reachable = set(), False
        for place, (word, may_be_value) in enumerate(operands):
            reachable = reachable or place in places
            if reachable and _glob(subcommand, word):
                reached.add(place + 1)
            reachable = reachable and may_be_value
        places = reached
    for place in {min(places), max(places)} if places else ():
        yield operands[place:]


def _program(word: str) -> str:
    return word.rpartition("/")[2].lower().removesuffix(".exe")


def _same_folder(wanted: str, word: str) -> bool:
    """`./scripts/*` must not match every program."""
    return "/" not in wanted or _program(wanted).strip("*") != "" or _same_operand(wanted, word)


def _is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _separated(words: tuple[str, ...]) -> list[str]:
    """Read --name=value as --name value."""
    return [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]


def _has_option(wanted: str, options: list[str]) -> bool:
    if any(_glob(wanted, option) for option in options):
        return True
    if wanted.startswith("--"):  # most programs take any unambiguous start of a long option
        return any(
            len(option) > 2 and wanted.startswith(option) and wanted[len(option)] != "-" for option in options
        )
    letters = wanted[1:]
    if len(letters) > _LONGEST_CLUSTER:
        return any(sorted(option[1:]) == sorted(letters) for option in options)
    clusters = (re.match(r"-([A-Za-z0-9]*)", option) for option in options)
    return set(letters) <= {letter for cluster in clusters if cluster for letter in cluster[1]}


def _same_operand(wanted: str, word: str) -> bool:
    return _glob(wanted, word) or _glob(_tidy(wanted), _tidy(word))


def _tidy(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    return "/" * path.startswith("/") + "/".join(parts) or "."
