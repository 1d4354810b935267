"""Reads the words of a script: quotes, escapes, expansions and here-documents."""

import re
from collections.abc import Callable

from toolsluice.effects.shell.syntax import (
    Arithmetic,
    Block,
    Node,
    Part,
    Pipeline,
    Redirect,
    Simple,
    Substitution,
    Text,
    Unreadable,
    Variable,
    Word,
)

MAX_NESTING = 32
MAX_WORDS = 50_000  # and expansions within words
WORD_ENDS = " \t\n;&|<>()"
NAME = "[A-Za-z_][A-Za-z0-9_]*"

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_PLAIN = re.compile(r"[^ \t\n;&|<>()}\\'\"$`]+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "e": "\x1b", "\\": "\\", "'": "'", '"': '"'}


class Scanner:
    """A cursor over one text. The grammar is passed in, because a word can hold whole commands."""

    def __init__(self, text: str, depth: int, commands: Callable[["Scanner", str], Node]) -> None:
        self.text = text
        self.at = 0
        self.depth = depth
        self.unplaced: list[Simple] = []  # commands that are read, and not yet in the script's tree
        self._commands = commands
        self._documents: list[Redirect] = []
        self._documents_seen = 0
        self._words = 0

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise Unreadable(f"more than {MAX_NESTING} levels of nesting")

    def _count_word(self) -> None:
        self._words += 1
        if self._words > MAX_WORDS:
            raise Unreadable(f"more than {MAX_WORDS:,} words")

    def unexpected(self) -> Unreadable:
        rest = self.text[self.at : self.at + 20]
        return Unreadable(f"shell syntax at {rest!r}" if rest else "a command that is not finished")

    def sees(self, *texts: str) -> bool:
        return self.text.startswith(texts, self.at)

    def take(self, *texts: str) -> str:
        """Consume and return the first of `texts` that comes next, or return the empty string."""
        for text in texts:
            if self.text.startswith(text, self.at):
                self.at += len(text)
                return text
        return ""

    def match(self, pattern: str) -> str:
        found = re.compile(pattern).match(self.text, self.at)
        return self._consume(found)

    def _consume(self, found: re.Match[str] | None) -> str:
        if found is None:
            return ""
        self.at = found.end()
        return found[0]

    def skip_blanks(self) -> None:
        self._consume(_BLANKS.match(self.text, self.at))

    def skip_lines(self) -> None:
        self.skip_blanks()
        while self.take("\n"):
            documents, self._documents = self._documents, []
            for document in documents:
                self._read_document(document)
            self.skip_blanks()

    def at_word(self) -> bool:
        # The empty string, at the end of the text, is "in" every string.
        return self.text[self.at : self.at + 1] not in WORD_ENDS or self.sees("<(", ">(")

    def word(self) -> Word:
        self.skip_blanks()
        if not self.at_word():
            raise self.unexpected()
        self._count_word()
        start = self.at
        parts: list[Part] = []
        while self.at_word():
            parts += self._unquoted()
        return Word(_joined(parts), self.text[start : self.at].replace("\\\n", ""))

    def _unquoted(self) -> list[Part]:
        if plain := self._consume(_PLAIN.match(self.text, self.at)):
            return [Text(plain, False)]
        if self.take("\\\n"):
            return []
        if self.take("\\"):
            return [Text(self._character(), True)]
        if self.take("'"):
            return [Text(self._until("'"), True)]
        if self.take("$'"):
            return [Text(self._ansi_string(), True)]
        if self.take('"'):
            return self._quoted('"')
        if self.take("<(", ">("):
            return [Substitution(self._nested(), True, process=True)]
        return [self._expansion(quoted=False)]

    def _character(self) -> str:
        if self.at >= len(self.text):
            raise self.unexpected()
        self.at += 1
        return self.text[self.at - 1]

    def _until(self, closer: str) -> str:
        end = self.text.find(closer, self.at)
        if end < 0:
            raise Unreadable(f"a {closer} that is not closed")
        text, self.at = self.text[self.at : end], end + 1
        return text

    def _ansi_string(self) -> str:
        characters = []
        while (character := self._character()) != "'":
            if character != "\\":
                characters.append(character)
            elif escape := self.take(*_ESCAPES):
                characters.append(_ESCAPES[escape])
            elif code := self.match("x[0-9a-fA-F]{1,2}|[0-7]{1,3}"):
                number = int(code[1:], 16) if code[0] == "x" else int(code, 8)
                if not 0 < number < 128:
                    raise Unreadable(f"the escape \\{code}")
                characters.append(chr(number))
            else:
                raise self.unexpected()
        return "".join(characters)

    def _quoted(self, closer: str) -> list[Part]:
        """Read up to `closer`, or to the end for a here-document, where quotes are plain characters."""
        parts: list[Part] = []
        while not (self.take(closer) if closer else self.at == len(self.text)):
            if plain := self._consume(_PLAIN.match(self.text, self.at)):
                parts.append(Text(plain, True))
            elif escape := self.take("\\\n", "\\$", "\\`", "\\\\", *(["\\" + closer] if closer else [])):
                parts.append(Text(escape[1].strip("\n"), True))
            else:
                parts.append(self._expansion(quoted=True))
        return parts or [Text("", True)]

    def _expansion(self, *, quoted: bool) -> Part:
        if self.take("`"):
            return Substitution(self._backticks(quoted), quoted)
        if not self.take("$"):
            return Text(self._character(), quoted)
        self._count_word()
        if self.take("(("):
            return Arithmetic(self._arithmetic(), quoted)
        if self.take("("):
            return Substitution(self._nested(), quoted)
        if self.take("{"):
            return self._braced(quoted)
        name = self.match(NAME + "|[0-9?$!#@*-]")
        # A continuation would go on with the name; $[ and $" are bash's, the others zsh's.
        if self.sees("\\\n") or (not name and self.sees("[", "=", "~", "^", "+", *([] if quoted else ['"']))):
            raise self.unexpected()
        return Variable(name, quoted) if name else Text("$", quoted)

    def _nested(self) -> Node:
        outer, self._documents = self._documents, []
        seen = self._documents_seen
        body = self._commands(self, ")")
        # Bash 5.2 rewrites a substitution as text, and can lose a `;` that follows a here-document.
        if self._documents_seen > seen and not _is_one_command(body):
            raise Unreadable("a here-document among several commands of a substitution")
        if self._documents:
            raise Unreadable("a here-document that ends outside its substitution")
        self._documents = outer
        return body

    def _backticks(self, quoted: bool) -> Node:
        inside = self.match(r"(?s)(?:[^`\\]|\\.)*")
        if not self.take("`") or "\\\n" in inside or (quoted and '\\"' in inside):
            raise Unreadable("backticks that are not closed, or hold escaped quotes or lines")
        return self._commands(Scanner(re.sub(r"\\([$`\\])", r"\1", inside), self.depth, self._commands), "")

    def _arithmetic(self) -> tuple[Part, ...]:
        self.descend()
        parts: list[Part] = []
        open_brackets = 0
        while open_brackets or not self.take("))"):
            open_brackets += self.sees("(") - self.sees(")")
            if open_brackets < 0 or self.sees("'", '"', "\\"):
                raise self.unexpected()
            parts.append(self._expansion(quoted=True))
        self.depth -= 1
        return _joined(parts)

    def _braced(self, quoted: bool) -> Variable:
        self.descend()
        operator = "length" if self.take("#") else ""
        name = self.match(NAME + "|[0-9]+|[?$#@*]")
        if name == "PIPESTATUS":  # the one array in everyday use
            self.match(r"\[[0-9]\]")
        operator = operator or self.take(":-", "-", "##", "#", "%%", "%")
        parts: list[Part] = []
        while not self.take("}"):
            # Quotes and blanks in here follow rules of their own, which differ between versions of bash.
            if operator in ("", "length") or self.sees("'", '"', "\\", "{", "<", ">", "~"):
                raise self.unexpected()
            parts.append(self._expansion(quoted=quoted))
        if not name:
            raise self.unexpected()
        self.depth -= 1
        return Variable(name, quoted, operator, _joined(parts))

    def await_document(self, redirect: Redirect) -> None:
        self._documents.append(redirect)
        self._documents_seen += 1

    def _read_document(self, redirect: Redirect) -> None:
        marker = [part for part in redirect.target.parts if isinstance(part, Text)]
        delimiter = "".join(part.text for part in marker)
        if len(marker) != len(redirect.target.parts) or "\n" in delimiter or "$" in redirect.target.source:
            raise Unreadable(f"the here-document marker {redirect.target.source}")
        literal = any(part.quoted for part in marker)
        lines = []
        while (line := self._document_line(redirect.operator, literal)) != delimiter:
            if line.startswith(delimiter) and ")" in line:  # inside $(...), bash ends the document here
                raise Unreadable(f"a here-document line that starts with its marker, {delimiter}")
            lines.append(line + "\n")
        body = "".join(lines)
        parts = [Text(body, True)] if literal else Scanner(body, self.depth, self._commands)._quoted("")
        redirect.target = Word(_joined([*parts]), body)

    def _document_line(self, operator: str, literal: bool) -> str:
        if self.at >= len(self.text):
            raise Unreadable("a here-document that does not end")
        line = self.match(r"[^\n]*" if literal else r"(?s)(?:[^\n\\]|\\.?)*")
        self.take("\n")
        if not literal:
            line = re.sub(r"(\\\\)|\\\n", r"\1", line)
        return line.lstrip("\t") if operator == "<<-" else line


def _is_one_command(node: Node) -> bool:
    if isinstance(node, Block):
        return len(node.items) == 1 and _is_one_command(node.items[0])
    return all(map(_is_one_command, node.stages)) if isinstance(node, Pipeline) else isinstance(node, Simple)


def _joined(parts: list[Part]) -> tuple[Part, ...]:
    """Merge neighbouring texts that are quoted alike."""
    joined: list[Part] = []
    run: list[Text] = []
    for part in (*parts, None):
        if run and not (isinstance(part, Text) and part.quoted == run[0].quoted):
            joined.append(Text("".join(text.text for text in run), run[0].quoted))
            run = []
        if isinstance(part, Text):
            run.append(part)
        elif part is not None:
            joined.append(part)
    return tuple(joined)
