"""Read, LS, Glob and Grep."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Literal

import re2  # type: ignore[import-untyped]
from pydantic import Field

from toolsluice import footprint
from toolsluice.builtin.declaring import builtin, explained, require_judged
from toolsluice.call import Call
from toolsluice.effects.globs import alternatives, first_wild, path_regex
from toolsluice.effects.links import expand_home, inside, resolve
from toolsluice.effects.walk import entries
from toolsluice.errors import ToolError
from toolsluice.sandbox import files
from toolsluice.sandbox.reach import withheld
from toolsluice.tools.injected import Injected

MOST_LINES = 2000
MOST_SEARCHED = 64 * 2**20  # bytes of one file
_LONGEST_LINE = 1 << 20

Count = Annotated[int, Field(ge=1, le=2**31)]


@builtin("Read", "read")
def read(
    file_path: str,
    gate_call: Injected[Call],
    offset: Annotated[int, Field(ge=0, le=2**31)] = 1,
    limit: Count = MOST_LINES,
) -> str:
    """Read a text file, with line numbers.

    Args:
        file_path: Absolute, or from the workspace.
        offset: The first line to show.
        limit: How many lines to show.
    """
    require_judged(gate_call, file_path)
    shown, room = list[str](), gate_call.core.policy.limits.output_chars * 9 // 10
    with explained(file_path), files.opened(file_path) as file:
        if b"\0" in file.read(8192):
            raise ToolError(f"{file_path} is binary, or text that is not UTF-8.")
        file.seek(0)
        text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="\n")
        lines = enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1)
        for number, line in islice(lines, max(offset - 1, 0), None):
            room -= len(line) + 7
            if len(shown) == limit or (shown and room < 0):
                shown.append(f"(The file goes on: read it from offset {number}.)")
                break
            shown.append(f"{number:6}\t" + line.rstrip("\r\n"))
    return "\n".join(shown)


@builtin("LS", "read")
def ls(gate_call: Injected[Call], path: str | None = None) -> str:
    """List a folder. The names of folders end in a slash.

    Args:
        path: Absolute, or from the workspace, which is the default.
    """
    path = path or footprint.site(gate_call).workspace
    require_judged(gate_call, path)
    with explained(path):
        names = files.listing(path)
    return _some((name + "/" * names[name] for name in sorted(names)), MOST_LINES)


@builtin("Glob", "read")
def glob(pattern: str, gate_call: Injected[Call], path: str | None = None) -> str:
    """List the files whose paths match a pattern. It follows no link, and skips `.git`.

    Args:
        pattern: Such as `src/**/*.{ts,tsx}`.
        path: Where the pattern starts. Default: the workspace.
    """
    site, found = footprint.site(gate_call), set[str]()
    try:
        for each in alternatives(pattern):
            names = expand_home(each, site.home).split("/")
            fixed = first_wild(names)
            start = resolve(os.path.join(path or ".", "/".join(names[:fixed]) + "/" * bool(fixed)), site.cwd)
            require_judged(gate_call, start)
            found.update(islice(_matching(start, [name for name in names[fixed:] if name]), MOST_LINES + 1))
    except ValueError as error:
        raise ToolError(f"The pattern cannot be used: {error}.") from None
    return _some((name.removeprefix(site.workspace + "/") for name in sorted(found)), MOST_LINES)


@builtin("Grep", "read")
def grep(
    pattern: str,
    gate_call: Injected[Call],
    path: str | None = None,
    glob: str | None = None,
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches",
    head_limit: Count = 250,
) -> str:
    """Search the lines of files. It skips links, binary files, ignored files and those you may not read.

    Args:
        pattern: A regular expression in RE2's syntax. Start it with `(?i)` to ignore case.
        path: A file or a folder. Default: the workspace.
        glob: Search only the files that match this, such as `*.py`.
        output_mode: `content` shows the matching lines.
        head_limit: The most lines to show.
    """
    options = re2.Options()
    options.log_errors, options.never_nl = False, True
    try:
        regex = re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        why = os.fsdecode(error.args[0]).replace(": (?m)", ": ", 1)
        raise ToolError(f"The pattern is not an RE2 expression: {why}.") from None
    if glob and glob.startswith("!"):
        raise ToolError("A glob cannot exclude. Name the files to search.")
    site = footprint.site(gate_call)
    root = path or site.workspace
    require_judged(gate_call, root)

    def results() -> Iterator[str]:
        for file in _searched(gate_call, root, glob):
            name = file.removeprefix(site.workspace + "/")
            with suppress(*(() if file == root else (OSError,))):
                yield from _report(name, _matches(regex, file), output_mode)

    try:
        with explained(root):
            return _some(results(), min(head_limit, MOST_LINES))
    except ValueError as error:
        raise ToolError(f"The glob cannot be used: {error}.") from None


def _matching(start: str, wild: list[str]) -> Iterator[str]:
    if not wild:
        yield from [start] if files.status(start) else []
        return
    regex, waiting = re.compile(path_regex(wild), re.DOTALL), [""]
    for folder in waiting:
        with suppress(OSError):
            for name, is_folder in files.listing(start.rstrip("/") + folder or "/").items():
                if not is_folder and regex.fullmatch(f"{folder}/{name}"):
                    yield f"{start.rstrip('/')}{folder}/{name}"
                elif is_folder and name != ".git" and ("**" in wild or folder.count("/") + 1 < len(wild)):
                    waiting.append(f"{folder}/{name}")


def _searched(call: Call, root: str, glob: str | None) -> Iterator[str]:
    if not os.path.isdir(root):
        yield root  # the decision was on this very file
        return
    site = footprint.site(call)
    forms = [form for effect in call.effects if effect.target == root for form in effect.spellings]
    for entry in entries(root, honour_ignores=True, only=[glob] if glob else ()):
        if entry and entry.is_file(follow_symlinks=False) and inside(entry.path, root):
            spellings = [form + entry.path[len(root) :] for form in forms]
            if not withheld(call, site, entry.path, *spellings):
                yield entry.path


def _matches(regex: Any, path: str) -> Iterator[tuple[int, bytes]]:
    with files.opened(path) as file:
        if b"\0" in (head := file.read(8192)):
            return
        content = (head + file.read(MOST_SEARCHED)).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    number, position = 1, 0
    while position < len(content) and (found := regex.search(content, position)):
        start = content.rfind(b"\n", 0, found.start()) + 1
        end = content.find(b"\n", found.start()) + 1 or len(content)
        number += content.count(b"\n", position, start)
        if start < end:
            yield number, content[start:end].rstrip(b"\n")
        number, position = number + 1, end


def _report(name: str, matches: Iterator[tuple[int, bytes]], mode: str) -> Iterator[str]:
    if mode == "content":
        for number, line in matches:
            # Half a credential is not recognised, so a long line is left out whole.
            yield f"{name}:{number}:{line.decode(errors='replace') if len(line) < 2000 else '(a long line)'}"
    elif next(matches, None):
        yield f"{name}:{1 + sum(1 for _ in matches)}" if mode == "count" else name


def _some(lines: Iterable[str], most: int) -> str:
    shown = list(islice(lines, most + 1))
    return "\n".join([*shown[:most], "(There are more. Narrow the search.)"] if len(shown) > most else shown)
