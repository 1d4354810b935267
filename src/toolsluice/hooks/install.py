"""Connects a host to the hook, and puts things back. Each yields what it did, for a person to read."""

import compileall
import contextlib
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from toolsluice.errors import GateError
from toolsluice.gate import Gate
from toolsluice.hooks.policy_cache import checked_policy
from toolsluice.hooks.receipts import Receipt, missing_folders, read, receipts, write
from toolsluice.hooks.settings import parse
from toolsluice.hooks.wiring import Scope, Wire, config_folder, hook_command, wires
from toolsluice.policy import sources

_STARTER = """\
# The gate stops what a rule denies, and asks about credential files. The rest is left to the host.
preset = "coding"

# [[rules]]
# decision = "allow"
# run = ["git add *", "git commit *", "npm test *"]

# [[rules]]
# decision = "deny"
# read = [".env", "~/.ssh/**"]
"""
_BASELINE = """\
# Every policy on this machine extends this one, and can only tighten it. Add deny and ask rules here.
preset = "coding"

[[rules]]
name = "the rest is for each project to decide"
decision = "allow"
"""


def install(host: str, scope: Scope, policy: str | None = None, agent: str | None = None) -> Iterator[str]:
    """Everything is checked before anything is written. Raises GateError."""
    project = _project()
    is_new = policy is None and not os.path.lexists(_default_policy(scope, project))
    policy = os.path.abspath(policy or _default_policy(scope, project))
    command = hook_command(host, policy, agent)
    with _explained(scope):
        changes = [(wire, wire.connect(read(wire.path), command)) for wire in wires(host, scope, project)]
        _try(command)
        # Installers may leave this to the first run, which cannot do it in an administrator's folder.
        compileall.compile_dir(Path(__file__).parent.parent, quiet=2)
        if is_new:
            starter = (_BASELINE if scope == "managed" else _STARTER).encode()
            Receipt(policy, None, scope, project, policy, None, starter, missing_folders(policy)).keep()
            write(policy, starter)
            yield f"Wrote a first policy: {policy}"
        with Gate(
            policy=checked_policy(policy, None if scope == "project" else project), store="memory"
        ) as gate:
            gate.session(agent=agent)
        for wire, after in changes:
            if after is None or after == read(wire.path):
                yield f"Already there: {wire.path}"
                continue
            before, folders = _without_the_hook(wire), _made_for(wire.path)
            Receipt(wire.path, host, scope, project, policy, before, after, folders).keep()
            write(wire.path, after)
            yield f"Added the hook to {wire.path}"
    where = f"started in {project}" if scope == "project" else "in any folder"
    yield f"From its next start, {host} {where} is held to {policy}."
    yield from _advice(host, scope, project, is_new)


def uninstall(hosts: Iterable[str], scopes: Iterable[Scope], *, everywhere: bool) -> Iterator[str]:
    """`everywhere` also takes the hook out of the other projects in which this user installed it."""
    here, hosts, scopes = _project(), list(hosts), list(scopes)
    places = [(host, scope, here) for host in hosts for scope in scopes]
    for known in receipts().values() if everywhere else ():
        if known.host and known.host in hosts and known.scope in scopes:
            places.append((known.host, known.scope, known.project))
    for host, scope, project in dict.fromkeys(places):
        with _explained(scope):
            for wire in reversed(wires(host, scope, project)):
                if (before := _without_the_hook(wire)) != read(wire.path):
                    write(wire.path, before)
                    yield (
                        f"Took the hook out of {wire.path}" if before is not None else f"Removed {wire.path}"
                    )
                if receipt := receipts().get(wire.path):
                    receipt.discard()
                    yield from _remove_first_policy(receipt.policy)


def _without_the_hook(wire: Wire) -> bytes | None:
    data, receipt = read(wire.path), receipts().get(wire.path)
    return receipt.before if receipt and receipt.after == data else wire.cut(data)


def _made_for(path: str) -> list[str]:
    earlier = receipts().get(path)
    return missing_folders(path) or (earlier.folders if earlier else [])


def _remove_first_policy(path: str) -> Iterator[str]:
    """Only if an install wrote it, nobody has changed it and no other host is held to it."""
    users = [receipt for receipt in receipts().values() if receipt.policy == path]
    if len(users) == 1 and users[0].host is None:
        if read(path) == users[0].after:
            write(path, None)
            yield f"Removed {path}"
        users[0].discard()


def _project() -> str:
    """The nearest folder with a policy or a repository, short of the home folder. Or else this one."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if Path.home().resolve().is_relative_to(folder):
            break
        if os.path.lexists(folder / sources.FILE_NAME) or os.path.lexists(folder / ".git"):
            return str(folder)
    return str(here)


def _default_policy(scope: Scope, project: str) -> str:
    if scope == "project":
        return sources.nearest_policy(project) or os.path.join(project, sources.FILE_NAME)
    if scope == "user":
        return os.path.join(config_folder(), "toolsluice", sources.FILE_NAME)
    return sources.SYSTEM_POLICY


def _try(command: list[str]) -> None:
    """A hook that cannot start would stop every call."""
    tried = subprocess.run(command, input='{"hook_event_name": "Trial"}', capture_output=True, text=True)
    if tried.returncode:
        raise GateError(f"`{shlex.join(command)}` does not run: {tried.stderr.strip()}\nNothing was changed.")


def _advice(host: str, scope: Scope, project: str, is_new: bool) -> Iterator[str]:
    if host == "claude-code" and scope != "managed":
        paths = [wire.path for wire in (*wires(host, "user", project), *wires(host, "project", project))]
        for path in (*paths, os.path.join(project, ".claude", "settings.json")):
            with contextlib.suppress(GateError, OSError):
                settings = parse(path, read(path))
                if settings.get("disableAllHooks"):
                    yield f'Warning: no hook runs until you remove "disableAllHooks" from {path}.'
                if is_new and settings.get("permissions"):
                    yield f"To bring your rules: toolsluice policy import --from {host} {shlex.quote(path)}"
    if Path(sys.prefix).is_relative_to(Path.home() if scope == "managed" else project):
        who = (
            "Every user must be able to run it"
            if scope == "managed"
            else "Code that the agent runs can change it"
        )
        yield f"Warning: the hook uses the Python in {sys.prefix}. {who}."


@contextlib.contextmanager
def _explained(scope: Scope) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " Run this as the administrator." if scope == "managed" else ""
        raise GateError(f"{error.filename}: {error.strerror}.{advice}") from None
