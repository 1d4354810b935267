"""What a sandboxed program sees of the machine: the system, toolchains and the workspace, less secrets."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

from toolsluice.effects.credentials import is_credential, is_credential_name
from toolsluice.effects.effect import Effect
from toolsluice.effects.globs import alternatives, first_wild
from toolsluice.effects.links import expand_home, inside, resolve, status
from toolsluice.policy.model import Policy, Sandbox
from toolsluice.policy.patterns import Patterns
from toolsluice.sandbox.survey import Survey

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "versions", "pyvenv.cfg")


class View(NamedTuple):
    workspace: str
    home: str
    shown: tuple[str, ...]  # read-only, outside the workspace
    hidden: tuple[str, ...]  # none lies under another


def view(
    policy: Policy,
    workspace: str,
    private: Iterable[str],
    withheld: Callable[[str], bool],
    programs: Iterable[str] = (),
) -> View:
    """`withheld` is asked about each file that is a credential, or that a deny or ask rule names."""
    settings = policy.sandbox or Sandbox()
    searched = [path for path in settings.read if os.path.exists(path) and not inside(path, workspace)]
    wanted = [*SYSTEM, *_toolchains(policy.home, workspace, programs), *searched, *_repository(workspace)]
    wanted += [os.path.realpath("/etc/resolv.conf")] if settings.network else []
    shown = _outermost(path for path in wanted if os.path.lexists(path) and not inside(path, workspace))
    rules = [rule for layer in policy.layers if layer.enforce for rule in layer.rules if rule.enforce]
    rules = [rule for rule in rules if rule.effect == "read" and rule.decision != "allow"]
    # Searching all of /usr for a bare name would take seconds. There, only patterns with a place count.
    for start in (
        _start(each, policy.home, workspace)
        for rule in rules
        for text in rule.written
        for each in alternatives(text)
    ):
        searched += [start] if any(inside(start, path) for path in shown) else []
        searched += [path for path in shown if inside(path, start) and start != "/"]
    patterns: Any = tuple(rule.patterns for rule in rules if rule.patterns)
    hidden = [path for path in private if os.path.lexists(path) and not inside(workspace, path)]
    for root in (workspace, *_outermost(["/etc", *searched])):
        found = {root: False} | _survey(root, patterns, policy.home, os.getpid()).found()
        hidden += _chosen(found, workspace, withheld)
    seen = (path for path in hidden if any(inside(path, root) for root in (workspace, *shown)))
    return View(workspace, policy.home, shown, _outermost(seen))


def _chosen(found: dict[str, bool], workspace: str, withheld: Callable[[str], bool]) -> Iterator[str]:
    last = None
    for path in sorted(found, key=lambda path: path.split("/")):
        if (last and inside(path, last)) or inside(workspace, path) or not (seen := status(path)):
            continue
        if stat.S_ISLNK(seen.st_mode) and not inside(path, workspace):
            continue  # nothing can be mounted on it, and its target is judged where it lies
        if inside(path, "/etc") and not (os.access(path, os.R_OK) or os.access(path, os.X_OK)):
            continue  # spares a mount
        if found[path] or _is_closed(path, seen.st_mode) or withheld(path):
            yield (last := path)


def _is_closed(path: str, mode: int) -> bool:
    """A socket or a pipe works on a read-only mount. And root could read what /etc keeps from others."""
    return stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode) or (inside(path, "/etc") and not mode & stat.S_IROTH)


@lru_cache(maxsize=32)
def _survey(root: str, patterns: tuple[Patterns, ...], home: str, process: int) -> Survey:
    """A forked process must not take its parent's events, so it gets surveys of its own."""
    return Survey(root, partial(_is_notable, patterns, home))


def _is_notable(patterns: tuple[Patterns, ...], home: str, entry: os.DirEntry[str]) -> bool:
    path = entry.path
    if path.startswith("/etc/") or not (
        entry.is_file(follow_symlinks=False) or entry.is_dir(follow_symlinks=False)
    ):
        found = status(path)
        if found and (_is_closed(path, found.st_mode) or (entry.is_symlink() and path.startswith("/etc/"))):
            return not entry.is_symlink()
    effect = Effect("read", path)
    return (
        is_credential_name(entry.name)
        or is_credential(path, home)
        or any(one.matches(effect) for one in patterns)
    )


def _start(pattern: str, home: str, workspace: str) -> str:
    names = expand_home(pattern.strip(), home).split("/")
    fixed = first_wild(names)
    return resolve("/".join(names[:fixed]) + "/" * bool(fixed), workspace)


def _toolchains(home: str, workspace: str, programs: Iterable[str]) -> Iterator[str]:
    """The folders on PATH, and their libraries. Not all of a prefix: `~/.cargo` also holds a token."""
    for folder in (*os.get_exec_path(), f"{sys.base_prefix}/bin", *map(os.path.dirname, programs)):
        if (
            os.path.isabs(folder)
            and not inside(os.path.normpath(folder), workspace)
            and os.path.isdir(folder)
        ):
            for form in {os.path.normpath(folder), os.path.realpath(folder)}:
                prefix, name = os.path.split(form)
                beside = _BESIDE_PROGRAMS if name in ("bin", "shims") and prefix != home else ()
                places = (form, *(os.path.join(prefix, other) for other in beside))
                yield from (
                    place for place in places if not (inside(home, place) or inside(workspace, place))
                )


def _repository(workspace: str) -> Iterator[str]:
    """A worktree's history lies in its main checkout, which must name the worktree in return."""
    with suppress(OSError, UnicodeError), open(f"{workspace}/.git", encoding="utf-8") as link:
        own = resolve(link.read(4096).removeprefix("gitdir:").strip(), workspace)
        with open(f"{own}/gitdir", encoding="utf-8") as back:
            if resolve(back.read().strip(), own) == f"{workspace}/.git" and not inside(own, workspace):
                yield os.path.dirname(os.path.dirname(own))


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not (kept and inside(path, kept[-1])):
            kept.append(path)
    return tuple(kept)
