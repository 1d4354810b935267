"""Finds values by the name they are given: in env files, JSON text, YAML, headers, URLs and code."""

import json
from collections.abc import Iterator

from toolsluice.output.cues import CREDENTIAL, FIELD, Span
from toolsluice.output.names import names_credential
from toolsluice.output.patterns import compiled

_QUOTE = r"""\\{0,7}["']"""  # JSON inside a JSON string has escaped quotes
_ENDING = r"(?i:pass|pwd|secret|token|key|credential|authorization|cookie)"
_CHINESE = r"密码|密碼|密钥|密鑰|私钥|口令|令牌|(?:\\u\w{4})+"
_NAME = rf"[\w.-]*{_ENDING}[\w-]*|(?i:api|access|secret) (?i:key)|{_CHINESE}"
_TYPE = r": *(?:str|string|String|&str|SecretStr) *="
_ASSIGNMENT = rf"({_NAME})((?:{_QUOTE}\]?)?[ \t]*(?:{_TYPE}|=>|:=|=|:|：)[ \t]*|[ \t]+|>)"
_MEMBER = rf"""["']((?:[^"'\\\n]|\\+u\w{{4}})+){_QUOTE}(?:\s|\\n)*:(?:\s|\\n)*"""
_PLACEHOLDER = (
    r"\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$\d|\$\{\w+\}|\$\(.*|\$?\{\{.*|\{[\w.]*\}|<[\w -]+>|%s|%\w+%|\*+|\.\.\."
    r"|\[masked(?: \w+)*\]?"
)
_KEYWORD = (
    r"(?i:null|nil|none|true|false|undefined|required|optional|str|string|bytes|int|bool|boolean|any"
    r"|await|new|lambda|not|function|async|yield|typeof|the|an?|is|expected|invalid|missing|write|read)"
)
_CALL = r"[A-Za-z_](?:[\w.]|::|\?\.|->)*(?:!?\(|\[|<[A-Za-z])"
_PASSWORD_WITH_BRACKET = r"[A-Z][A-Za-z]*\d\w*[(\[<]|[A-Za-z]+\(\d"
_NOT_IN_ENV = rf"(?:{_PLACEHOLDER}|(?i:null|none|true|false))(?:[;,]?\s|$)|[a-z_]+\.[a-z_.]+[(\[]"
_LABELLED = (
    r"""(?i)(?:name|key)\\?"?: *\\?"?([\w.-]+)\\?"?,?(?:\s|\\n)+\\?"?value\\?"?: *"""
    r"""|(?:name|key)":"([\w.-]+)","value":"""
)
_GLANCE = 200  # how much of a value is read to tell it from code


def is_placeholder(value: bytes) -> bool:
    return bool(compiled(_PLACEHOLDER).fullmatch(value))


def find(data: bytes, fields: frozenset[str]) -> Iterator[Span]:
    yield from _members(data, fields)
    yield from _labelled(data)
    position = 0
    while match := compiled(_ASSIGNMENT).search(data, position):
        position = match.end()
        if names_credential(_unescape(match[1])):
            start, end = _value(data, match.start(), match[1], match[2], position)
            if start < end:
                position = end
                yield start, end, CREDENTIAL


def _members(data: bytes, fields: frozenset[str]) -> Iterator[Span]:
    """Members of JSON text. They are replaced by a string, so the text is still JSON."""
    position = 0
    while match := compiled(_MEMBER).search(data, position):
        position = start = match.end()
        name = _unescape(match[1])
        field = name.casefold() in fields
        if not field and not names_credential(name):
            continue
        quote = compiled(_QUOTE).search(data, match.end(1))[0]
        if opening := compiled(_QUOTE).match(data, start):
            start, end = opening.end(), _closing(data, opening.end(), opening[0])
            if field or (start < end and not is_placeholder(data[start:end])):
                yield start, end, FIELD if field else CREDENTIAL
        elif end := _unquoted_end(data, start, quote):
            yield start, end, quote.decode() + (FIELD if field else CREDENTIAL) + quote.decode()
        position = max(position, end)


def _labelled(data: bytes) -> Iterator[Span]:
    """The value in `name: DB_PASSWORD`, `value: ...`, as Kubernetes and cloud APIs list an environment."""
    position = 0
    while match := compiled(_LABELLED).search(data, position):
        position = start = match.end()
        if not names_credential(match[match.lastindex].decode()):
            continue
        if opening := compiled(_QUOTE).match(data, start):
            start, position = opening.end(), _closing(data, opening.end(), opening[0])
        else:
            position = compiled(r"[^\s,}\\]*").match(data, start).end()
        if start < position and not compiled(rf"{_PLACEHOLDER}|null").fullmatch(data, start, position):
            yield start, position, CREDENTIAL


def _unquoted_end(data: bytes, start: int, quote: bytes) -> int:
    """The end of a number, array or object, or 0 if there is none."""
    if not data.startswith((b"[", b"{"), start):
        number = compiled(r"-?\d[\w.+-]*|Decimal\('[^']*'\)").match(data, start)
        return number.end() if number else 0
    depth, position = 0, start
    while token := compiled(rf"[\[\]{{}}]|{_QUOTE}").search(data, position):
        position = token.end()
        if token[0] not in b"[]{}":
            position = _closing(data, position, token[0]) + len(token[0])
        elif (depth := depth + (1 if token[0] in b"[{" else -1)) == 0:
            return int(position)
    return len(data)


def _closing(data: bytes, start: int, quote: bytes) -> int:
    """Where a string that was opened by `quote` ends: at its quote, or else with its line."""
    escapes = len(quote) - 1
    for match in compiled(rf"\\*{quote[-1:].decode()}|\r?\n").finditer(data, start):
        if match[0].endswith(b"\n"):
            return int(match.start())
        if (len(match[0]) - 1) % (2 * escapes + 2) == escapes:
            return int(match.end()) - len(quote)
    return len(data)


def _unescape(name: bytes) -> str:
    text = name.decode("utf-8", "replace")
    if "\\u" not in text:
        return text
    try:
        return str(json.loads('"' + "\\".join(filter(None, f" {text}".split("\\")))[1:] + '"'))
    except ValueError:
        return text


def _value(data: bytes, name_at: int, name: bytes, separator: bytes, start: int) -> tuple[int, int]:
    """The credential that follows a name. The span is empty if what follows is code or prose."""
    nothing = start, start
    before = data[max(name_at - _GLANCE, 0) : name_at].rpartition(b"\n")[2]
    sign = separator.strip()
    if sign == b">":
        element = (
            compiled(r"([^<>\n]+)</").match(data, start, start + 4096) if before.endswith(b"<") else None
        )
        return element.span(1) if element else nothing
    if not sign and (not name.startswith(b"--") or data.startswith((b"-", b"<", b">", b"|"), start)):
        return nothing
    if opening := compiled(rf"(?:[bru]|\"\"|'')??({_QUOTE})").match(data, start):
        return _quoted(data, opening.end(), opening[1], before)
    if sign.startswith((b'"', b"'", b"\\")) and sign.endswith(b":"):  # JSON: see _members
        return nothing
    glance = data[start : start + _GLANCE]
    if name.lower().endswith((b"authorization", b"cookie")) and sign == b":":
        if header := compiled(r"""(?:[A-Z][\w-]+ |(?i:bearer|basic|token) )?([^\r\n"'\\]*)""").match(glance):
            start += header.start(1)
            glance = data[start : start + _GLANCE]
        extent = r"""[^\r\n"'\\]*""" if b"=" in glance.partition(b" ")[0].rstrip(b"=") else _WORD
    else:
        extent = _extent(before, separator)
    if _is_code(glance, before, name, separator):
        return nothing
    return start, start + len(compiled(extent).match(data, start)[0].rstrip())


def _quoted(data: bytes, start: int, quote: bytes, before: bytes) -> tuple[int, int]:
    # In input("Password: ") the quote closes a string.
    follows = data[start : start + 2]
    if before.count(quote[-1:]) % 2 and (follows[:1] in b"),;} \r\n" or follows == b"]"):
        return start, start
    if data.startswith(quote * 2, start):  # three quotes
        start += 2
    end = _closing(data, start, quote)
    return start, start if is_placeholder(data[start:end]) else end


_WORD = r"""(?:[^\s"'`\\]|\\[^nrt"'\s\\])*"""


def _extent(before: bytes, separator: bytes) -> str:
    """A pattern for an unquoted value: where it ends depends on what it stands in."""
    if before.endswith((b"?", b"&")):
        return r"""[^\s"'&#<>\\]*"""
    if before.endswith(b";"):
        return r"""[^\s"';\\]*"""
    if separator.endswith(b" ") and separator.strip() and not before.strip(b" \t-"):  # YAML or INI
        return r"[^\r\n]*"
    if not before and separator == b"=":  # an env file, where a quote or a backslash is part of the value
        return r"\S*"
    return r"""(?:[^\s"'`\\\xe3\xef]|\\[^nrt"'\s\\])*"""  # Chinese punctuation starts with E3 or EF


def _is_code(glance: bytes, before: bytes, name: bytes, separator: bytes) -> bool:
    word = compiled(r"""[^\s"'`\\,;)&]*""").match(glance)[0]
    rest = glance[len(word) :]
    tight = separator == b"="
    if tight and name.isupper() and before.strip() in (b"", b"export"):  # an env file
        return bool(compiled(_NOT_IN_ENV).match(glance))
    if is_placeholder(word) or compiled(rf"{_KEYWORD}[.:]?|[|>][+-]?|#|-?\d").fullmatch(word):
        return True
    if compiled(rf"{_CALL}|[=({{\[]|:[:a-z]").match(glance):
        return not compiled(_PASSWORD_WITH_BRACKET).match(glance)
    if not compiled(r"[A-Za-z_][A-Za-z_.]*:?").fullmatch(word):
        return False
    # What is left is a word without digits: a variable, or a poor password.
    if rest.startswith(b")") or (rest.startswith(b",") and (b"(" in before or before.isspace())):
        return True
    compound = b"_" in word or b"." in word.rstrip(b".")
    if compound and (not tight or rest.startswith(b",")) and names_credential(word.decode()):
        return True
    if separator.strip() == b":":
        if rest.startswith((b" | ", b" = ")):  # a type
            return True
        return bool(word.istitle() and compiled(r" [a-z]|;").match(rest))
    in_program = compound or bool(before) or b"." in name or rest.startswith((b";", b" "))
    return not tight and bool(separator.strip()) and in_program
