"""The small languages inside arguments: what a sed, awk or jq program does beyond printing."""

import re

from toolsluice.effects.shell.syntax import Unreadable

MAX_PROGRAM = 20_000


def sed_files(script: str) -> list[tuple[str, str]]:
    """The files that a script reads and writes, as roles. Raises Unreadable if it may do more."""
    _check_length(script)
    files: list[tuple[str, str]] = []
    if not _sed(script, files, brackets=True):
        raise Unreadable(f"the sed script {script}")
    _sed(script, files, brackets=False)  # some seds end a pattern at a delimiter inside [...]
    return files


def _sed(script: str, files: list[tuple[str, str]], *, brackets: bool) -> bool:
    def pattern(delimiter: str, *, regex: bool = True) -> str:
        bracket = r"\[\^?+\]?+(?:\[:\w+:\]|[^\]\n])*+\]|(?!\[)" if brackets and regex else ""
        return rf"(?:(?!{delimiter})(?:{bracket}[^\\\n]|\\.))*+{delimiter}"

    address = rf"(?:[+~]?[0-9]++(?:~[0-9]++)?|\$|/{pattern('/')}[IM]*+)"
    command = re.compile(
        rf"[\s;]*+(?:{address}(?:\s*,\s*{address})?)?[ \t!]*+(?:"
        rf"s(?P<d>[^\\\w\s]){pattern('(?P=d)')}{pattern('(?P=d)', regex=False)}[gpiImM0-9 \t]*+"
        r"(?=[;}\nwe]|\Z)"
        rf"|y/(?:{pattern('/', regex=False)}){{2}}|(?P<runs>e)"
        r"|(?P<verb>[rRwW])[ \t]*(?P<file>[^\n]+)"
        r"|[aic](?:\\[^\n]|\\\n|[^\\\n])*+|#[^\n]*+|[:btT][ \t]*\w*+(?=[;}\n]|\Z)"
        r"|[lqQ][ \t]*[0-9]*+|[{}=dDgGhHnNpPxzF]|\Z)",
        re.DOTALL,
    )
    at = 0
    while at < len(script):
        found = command.match(script, at)
        if found is None:
            return False
        if found["runs"]:
            raise Unreadable(f"the sed script {script}, which runs a command")
        if found["verb"]:
            files.append(("read" if found["verb"] in "rR" else "write", found["file"]))
        at = found.end()
    return True


def check_awk(program: str) -> None:
    _check_length(program)
    reaches_out = r"system|getline|ENVIRON|ARG[VC]|SYMTAB|extension|@\s*[A-Za-z_]|\\\n"
    # After a / or a #, which quotes open a string cannot be told without a full parse.
    redirects = r'print(?:"(?:[^"\\]|\\.)*+"|[^";}/#>|])*+(?:[>|]|[/#][^>|]*+[>|])'
    if re.search(f"{reaches_out}|{redirects}", program, re.DOTALL):
        raise Unreadable(f"the awk program {program}")


def check_filter(program: str) -> None:
    """yq can load files and read the environment."""
    if re.search(r"(?<![\w.])(?:(?:str)?env|envsubst|ENV|\w*load\w*|eval|system)\b", program):
        raise Unreadable(f"the filter {program}")


def check_jq(program: str) -> None:
    """So can jq. A string is only text, unless a comment or an escape hides where it ends."""
    code = program if "#" in program or "\\" in program else re.sub(r'"[^"]*"', '""', program)
    if re.search(r"(?<![\w.])(?:env|ENV|import|include|modulemeta)\b", code):
        raise Unreadable(f"the filter {program}")


def _check_length(program: str) -> None:
    if len(program) > MAX_PROGRAM:
        raise Unreadable(f"a program of more than {MAX_PROGRAM:,} characters in an argument")
