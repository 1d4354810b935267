"""Allow rules that give away more than they seem to."""

import shlex
from collections.abc import Iterator

from toolsluice.effects.coding import CODING_TOOLS
from toolsluice.effects.effect import Effect
from toolsluice.effects.shell.arguments import Reading, read_arguments
from toolsluice.effects.shell.knowledge import Knowledge
from toolsluice.policy.lint.coverage import ANY
from toolsluice.policy.model import Policy, Rule
from toolsluice.policy.patterns import Patterns

_WHOLE_TOOL = {
    "shell": "every command, with all that it reads, writes and connects to. Use run",
    "write_path": "writing any file on the machine. Use write",
    "read_path": "reading any file on the machine. Use read",
    "url": "every public host. Use host",
}


def readings(knowledge: Knowledge, pattern: str) -> Iterator[Reading]:
    """How each program and subcommand in a `run` pattern takes its arguments, through wrappers."""
    words = shlex.split(pattern)
    name, *arguments = [*words[:-1], ANY, ANY] if words[-1] == "*" else words
    name = _known_as(name)
    while entry := knowledge.entry(name):
        reading = read_arguments(knowledge, entry, arguments)
        yield reading
        rest = [word for word in reading.remaining if "=" not in word or reading.final != "environment"]
        if not rest or reading.final not in ("subcommand", "command", "environment"):
            return
        word, *arguments = rest
        name = f"{name} {word}" if reading.final == "subcommand" else _known_as(word)


def too_broad(policy: Policy, knowledge: Knowledge, rule: Rule, pattern: str, alone: Patterns) -> str | None:
    """What one pattern of an allow rule lets through, if that is too much. `alone` is it, compiled."""
    if rule.effect == "run":
        return _command(knowledge, pattern)
    if rule.effect == "host":
        if alone.matches(Effect("host", f"{ANY}.{ANY}", port=443)):
            return "every public host, so data can be sent anywhere. Name the hosts"
        name = pattern.strip().partition(":")[0]
        is_suffix = name.startswith("*.") and name[2:].lower() in ("com", "org", "net", "io", "dev", "app")
        is_broad = is_suffix or name.endswith("/0")
        return "hosts that anyone can own. Name the hosts" if is_broad else None
    if rule.effect == "recipient":
        return (
            "every recipient. Name the domains"
            if alone.matches(Effect("recipient", f"{ANY}@{ANY}"))
            else None
        )
    for folder, place in ((f"/{ANY}", "on the machine"), (policy.home, "in the home folder")):
        if folder != policy.workspace and alone.matches(Effect("read", f"{folder}/.{ANY}/{ANY}")):
            return f"{'writing' if rule.effect == 'write' else 'reading'} any file {place}. Name the folders"
    return None


def whole_tools(policy: Policy, rule: Rule) -> str | None:
    """The same for an allow rule with no effect key."""
    if not rule.tags and (not rule.tools or "*" in rule.tools):
        return "every tool that is not critical. Name the tools"
    for name, tool in CODING_TOOLS.items() if policy.preset and not rule.tags else ():
        for kind in tool.kinds.values() if rule.concerns(name) else ():
            if name not in ("PowerShell", "Glob", "LS"):  # one is never allowed, and the others only list
                return f"all of {name}: {_WHOLE_TOOL[kind]}"
    return None


def _command(knowledge: Knowledge, pattern: str) -> str | None:
    words = shlex.split(pattern)
    if not words[0].strip("*"):
        return "every program. Name the programs"
    for reading in readings(knowledge, pattern):
        name, is_open = reading.entry.name, reading.remaining[:1] == [ANY]
        if ANY in reading.values("script", "module"):
            return f"{name} to run any script or module. Name the ones that are meant"
        if reading.final == "subcommand" and is_open and " " not in name:
            return f"every subcommand of {name}. Name the ones that are meant"
        if reading.final in ("command", "environment") and is_open:
            return f"every program behind {name}. Name the program after it"
    return None


def _known_as(program: str) -> str:
    name = program.rpartition("/")[2].rstrip("*")
    return name.rstrip("0123456789.") if name.startswith(("python", "pip")) else name
