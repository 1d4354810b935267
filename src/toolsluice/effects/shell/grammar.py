"""The part of bash's grammar that is accepted, as recursive descent.

tree-sitter-bash is not used: it misreads continuations, backticks, here-documents and the reach of a
redirection without reporting an error, and importing it costs as much as starting Python.
"""

import re

from toolsluice.effects.shell.scanner import NAME, WORD_ENDS, Scanner
from toolsluice.effects.shell.syntax import (
    Block,
    Case,
    Chain,
    Enclosed,
    For,
    Function,
    If,
    Node,
    Pipeline,
    Redirect,
    Redirected,
    Simple,
    Test,
    Text,
    Unreadable,
    While,
    Word,
)

MAX_COMMANDS = 5_000
ASSIGNMENT = re.compile(rf"({NAME})(\+?)=")
_REDIRECT = re.compile(r"([0-9]{0,9})(<<<|<<-|<<|<>|<&|>>|>&|>\||[<>](?!\())|&>>?")
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}")
_RESERVED = (*_CLOSERS, "if", "while", "until", "for", "case", "function", "{", "[[")
_REFUSED = ("coproc", "select", "in", "]]", "!")


def parse(text: str, depth: int = 0) -> tuple[Node, str | None]:
    """Return the commands of `text`, and what was not understood, if anything.

    The commands around a fault are still read as well as they can be, so that deny rules see them.
    """
    scanner = Scanner(text, depth, _script)
    items: list[Node] = []
    fault = None
    for _attempt in range(20):
        start = scanner.at
        try:
            _items(scanner, items, outermost=True)
            _close(scanner, "")
            break
        except Unreadable as error:
            fault = fault or str(error)
            items.append(Enclosed("subshell", Block(tuple(scanner.unplaced))))
            scanner.at, scanner.depth = max(scanner.at, start + 1), depth
            scanner.match(r"[^\n;&|]*[;&|]*")
    return Block(tuple(items)), fault


def _script(scanner: Scanner, closer: str) -> Node:
    body = _block(scanner)
    _close(scanner, closer)
    return body


def _close(scanner: Scanner, closer: str) -> None:
    if not (scanner.take(closer) if closer else scanner.at >= len(scanner.text)):
        raise scanner.unexpected()


def _keyword(scanner: Scanner, *keywords: str) -> str:
    scanner.skip_blanks()
    for keyword in keywords:
        end = scanner.at + len(keyword)
        following = scanner.text[end : end + 2]
        if scanner.sees(keyword) and following[:1] in WORD_ENDS and following not in ("<(", ">("):
            return scanner.take(keyword)
    return ""


def _expect(scanner: Scanner, *keywords: str) -> str:
    scanner.skip_lines()
    if keyword := _keyword(scanner, *keywords):
        return keyword
    raise scanner.unexpected()


def _block(scanner: Scanner) -> Block:
    items: list[Node] = []
    scanner.descend()
    _items(scanner, items)
    scanner.depth -= 1
    return Block(tuple(items))


def _items(scanner: Scanner, items: list[Node], *, outermost: bool = False) -> None:
    while True:
        if outermost:
            scanner.unplaced.clear()
        scanner.skip_lines()
        start = scanner.at
        if start >= len(scanner.text) or scanner.sees(")", ";;", ";&") or _keyword(scanner, *_CLOSERS):
            scanner.at = start
            return
        if len(items) >= MAX_COMMANDS:
            raise Unreadable(f"more than {MAX_COMMANDS:,} commands")
        items.append(_chain(scanner))
        if scanner.take("&"):
            items[-1] = Enclosed("background", items[-1])
        elif scanner.sees(";;", ";&") or not (scanner.take(";") or scanner.sees("\n")):
            return


def _chain(scanner: Scanner) -> Node:
    first = _pipeline(scanner)
    rest = []
    while operator := scanner.take("&&", "||"):
        scanner.skip_lines()
        rest.append((operator, _pipeline(scanner)))
    return Chain(first, tuple(rest)) if rest else first


def _pipeline(scanner: Scanner) -> Node:
    negated = False
    while prefix := _keyword(scanner, "!", "time"):
        negated ^= prefix == "!"
        if prefix == "time":
            _keyword(scanner, "-p")
            _keyword(scanner, "--")
    stages = [_command(scanner)]
    while not scanner.sees("||") and scanner.take("|&", "|"):
        scanner.skip_lines()
        stages.append(_command(scanner))
    node = Pipeline(tuple(stages)) if len(stages) > 1 else stages[0]
    return Enclosed("negated", node) if negated else node


def _command(scanner: Scanner) -> Node:
    body = _compound(scanner)
    if body is None:
        return _simple(scanner)
    redirects = []
    while redirect := _redirect(scanner):
        redirects.append(redirect)
    return Redirected(body, tuple(redirects)) if redirects else body


def _compound(scanner: Scanner) -> Node | None:
    keyword = _keyword(scanner, *_RESERVED, *_REFUSED)
    if not keyword:
        if scanner.sees("(("):
            raise Unreadable("an arithmetic command, ((...))")
        return Enclosed("subshell", _script(scanner, ")")) if scanner.take("(") else None
    if keyword == "{":
        return _body(scanner, "}")
    if keyword in ("while", "until"):
        condition = _body(scanner, "do")
        return While(
            Enclosed("negated", condition) if keyword == "until" else condition, _body(scanner, "done")
        )
    if keyword == "function":
        return _function(scanner, scanner.word())
    if reader := {"if": _if, "for": _for, "case": _case, "[[": _test}.get(keyword):
        return reader(scanner)
    raise Unreadable(f"the keyword {keyword} in this place")


def _body(scanner: Scanner, closer: str) -> Node:
    body = _block(scanner)
    _expect(scanner, closer)
    return body


def _if(scanner: Scanner) -> Node:
    scanner.descend()
    condition, then = _body(scanner, "then"), _block(scanner)
    otherwise: Node = Block(())
    if (keyword := _expect(scanner, "elif", "else", "fi")) != "fi":
        otherwise = _if(scanner) if keyword == "elif" else _body(scanner, "fi")
    scanner.depth -= 1
    return If(condition, then, otherwise)


def _for(scanner: Scanner) -> Node:
    name = scanner.word().source
    if not re.fullmatch(NAME, name):
        raise Unreadable(f"the loop variable {name}")
    _expect(scanner, "in")
    items = []
    scanner.skip_blanks()
    while scanner.at_word():
        items.append(scanner.word())
        scanner.skip_blanks()
    scanner.take(";")
    _expect(scanner, "do")
    return For(name, tuple(items), _body(scanner, "done"))


def _case(scanner: Scanner) -> Node:
    words, bodies = [scanner.word()], []
    _expect(scanner, "in")
    scanner.skip_lines()
    while not _keyword(scanner, "esac"):
        scanner.take("(")
        words.append(scanner.word())
        while scanner.match(r"[ \t]*\|"):
            words.append(scanner.word())
        scanner.skip_blanks()
        _close(scanner, ")")
        bodies.append(_block(scanner))
        if scanner.sees(";;&", ";&"):
            raise Unreadable("a case that falls through")
        scanner.take(";;")
        scanner.skip_lines()
    return Case(tuple(words), tuple(bodies))


def _test(scanner: Scanner) -> Node:
    words = []
    while not _keyword(scanner, "]]"):
        operator = "" if scanner.at_word() else scanner.take("&&", "||", "<", ">")
        words.append(Word((Text(operator, False),), operator) if operator else scanner.word())
    return Test(tuple(words))


def _function(scanner: Scanner, name: Word) -> Node:
    scanner.match(r"[ \t]*\([ \t]*\)")
    scanner.skip_lines()
    if name.parts != (Text(name.source, False),) or not scanner.sees("{", "("):
        raise Unreadable(f"the definition of {name.source}")
    return Function(name.source, _command(scanner))


def _redirect(scanner: Scanner) -> Redirect | None:
    scanner.skip_blanks()
    found = _REDIRECT.match(scanner.text, scanner.at)
    if found is None:
        return None
    scanner.at = found.end()
    operator = found[2] or found[0]
    if operator in ("<&", ">&") and scanner.match(r"[ \t]*-"):  # bash ends the word at this dash
        return Redirect(found[1], operator, Word((Text("-", False),), "-"))
    redirect = Redirect(found[1] or "", operator, scanner.word())
    if operator == "<<" and redirect.target.source.startswith("-"):
        raise Unreadable(f"the here-document marker {redirect.target.source}")
    if operator in ("<<", "<<-"):
        scanner.await_document(redirect)
    return redirect


def _simple(scanner: Scanner) -> Node:
    assignments: list[Word] = []
    words: list[Word] = []
    redirects = []
    try:
        while (redirect := _redirect(scanner)) or scanner.at_word():
            if redirect:
                redirects.append(redirect)
                continue
            word = scanner.word()
            _refuse_special(scanner, word, first=not words)
            (assignments if not words and ASSIGNMENT.match(word.source) else words).append(word)
    finally:
        scanner.unplaced.append(command := Simple(tuple(assignments), tuple(words), tuple(redirects)))
    if len(words) == 1 and not (assignments or redirects) and scanner.match(r"\([ \t]*\)"):
        scanner.unplaced.pop()
        scanner.descend()
        function = _function(scanner, words[0])
        scanner.depth -= 1
        return function
    if not (assignments or words or redirects):
        raise scanner.unexpected()
    return command


def _refuse_special(scanner: Scanner, word: Word, *, first: bool) -> None:
    """Refuse what looks like a plain word but is syntax to bash."""
    if scanner.sees("<", ">") and (word.source.isdigit() or word.source[:1] + word.source[-1:] == "{}"):
        raise Unreadable(f"the file descriptor {word.source}")
    if first and word.source in (*_RESERVED, *_REFUSED):
        raise Unreadable(f"the keyword {word.source} in this place")
    if first and "[" in word.source and word.source.partition("[")[0].isidentifier():
        raise Unreadable(f"the array element {word.source}")
