"""The files that decide what the gate allows and whether it is asked at all. No call may change them."""

import os
import re
import stat
import sys
from functools import cache

from toolsluice.effects.effect import Site
from toolsluice.effects.links import fold, inside, resolve, status

POLICY_NAME = "toolsluice.toml"

# Wherever they are: a host or git that is started in that folder would obey them.
_SETTINGS = r"""(?sx)
    /(?: toolsluice\.(?:toml|lock)
       | \.claude/settings[^/]*\.json
       | (?:claude-code|claudecode)/managed-settings[^/]*
       | opencode\.jsonc?
       | (?:\.opencode|\.config/opencode)/(?:plugins?|config\.json)
       | \.git/(?:(?:modules|worktrees)/.+/)?(?:hooks|config|config\.worktree|commondir)
     )(?:/|\Z)"""
# These name programs for a host to start, and servers that it would reach past the gateway. They cannot
# switch the hook off, and a person may well want them changed, so they ask.
_LAUNCHERS = r"""(?sx)
    /(?: \.mcp\.json | \.claude\.json | \.(?:cursor|vscode)/mcp\.json
       | \.claude/(?:agents|commands|hooks|skills)
       | (?:\.opencode|\.config/opencode)/(?:(?:agent|command|tool)s?|package\.json)
     )(?:/|\Z)"""
_SETTINGS_FOLDERS = ("/.git", "/.claude", "/.opencode", "/.config/opencode")
_IN_A_PROJECT = (
    POLICY_NAME,
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".git/config",
    ".git/hooks",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/plugin",
    ".opencode/plugins",
)
_AT_HOME = (
    ".claude/settings.json",
    ".claude/plugins",
    ".config/opencode/opencode.json",
    ".config/opencode/opencode.jsonc",
    ".config/opencode/plugin",
    ".config/opencode/plugins",
)
_IN_THE_SYSTEM = (
    "/etc/claude-code",
    "/etc/opencode",
    "/etc/toolsluice",
    "/Library/Application Support/ClaudeCode",
    "/Library/Application Support/opencode",
    "/Library/Application Support/toolsluice",
)
# Variables with which a person moves a host's settings, and the settings under each.
_MOVED = (
    ("CLAUDE_CONFIG_DIR", "settings.json"),
    ("OPENCODE_CONFIG", ""),
    ("OPENCODE_CONFIG_DIR", ""),
    ("XDG_CONFIG_HOME", "opencode/plugin"),
    ("XDG_CONFIG_HOME", "opencode/plugins"),
)


def is_settings(path: str) -> bool:
    return re.search(_SETTINGS, fold(path)) is not None


def is_launcher(path: str) -> bool:
    path = fold(path)
    # The words spare most calls the compiling of the pattern.
    return any(word in path for word in ("mcp", "claude", "opencode")) and bool(re.search(_LAUNCHERS, path))


def is_private(path: str, site: Site) -> bool:
    return _among(path, site.private_files)


def changes_the_gate(path: str, spellings: tuple[str, ...], site: Site, *, replaces: bool) -> bool:
    """Whether a write reaches such a file. `replaces`: it may remove a folder, or put one or a link there."""
    forms = (path, *spellings)
    if any(is_settings(form) for form in forms):
        return True
    obeyed = in_force(site)
    if _among(path, obeyed):
        return True
    return replaces and (
        any(fold(form).endswith(_SETTINGS_FOLDERS) for form in forms)
        or any(inside(file, path) for file in obeyed)
    )


def in_force(site: Site) -> tuple[str, ...]:
    """Where the files that are obeyed here really lie: each may be a link into a folder of dotfiles."""
    places = [f"{site.workspace}/{name}" for name in _IN_A_PROJECT]
    places += [f"{site.home}/{name}" for name in _AT_HOME]
    places += [f"{folder}/{name}" for variable, name in _MOVED if (folder := os.environ.get(variable))]
    places += [*_IN_THE_SYSTEM, *_linked_hooks(site.workspace)]
    linked = [resolve(place, site.cwd) for place in places if _may_be_linked(place)]
    return (
        *site.own_files,
        *site.private_files,
        *_own_code(),
        *(place.rstrip("/") for place in places),
        *linked,
    )


@cache
def _own_code() -> tuple[str, ...]:
    """The gate's package and its virtual environment, which may well lie in the workspace."""
    package = os.path.dirname(os.path.dirname(__file__))
    return tuple(map(os.path.realpath, [package, sys.prefix] if sys.prefix != sys.base_prefix else [package]))


def _linked_hooks(workspace: str) -> list[str]:
    try:
        with os.scandir(f"{workspace}/.git/hooks") as hooks:
            return [hook.path for hook in hooks if hook.is_symlink()]
    except OSError:
        return []


def _may_be_linked(place: str) -> bool:
    return os.path.lexists(place) or os.path.islink(os.path.dirname(place))


def _among(path: str, files: tuple[str, ...]) -> bool:
    folded = fold(path)
    if any(inside(folded, fold(file)) for file in files):
        return True
    found = status(path)
    if found is None or found.st_nlink < 2 or not stat.S_ISREG(found.st_mode):
        return False
    return any((other := status(file)) and os.path.samestat(found, other) for file in files)
