"""Which files make each host call the hook, and what the hook's part of them is."""

import json
import os
import shlex
import site
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from toolsluice.errors import GateError
from toolsluice.hooks.claude_code import EVENTS
from toolsluice.hooks.settings import Settings, edited, member
from toolsluice.hooks.watchdog import DEADLINE
from toolsluice.values import Json

Scope: TypeAlias = Literal["project", "user", "managed"]

HOSTS = ("claude-code", "opencode")
MANAGED_FOLDERS = (
    {
        "claude-code": "/Library/Application Support/ClaudeCode",
        "opencode": "/Library/Application Support/opencode",
    }
    if sys.platform == "darwin"
    else {"claude-code": "/etc/claude-code", "opencode": "/etc/opencode"}
)

_OURS = " -m toolsluice hook claude-code "
_PLUGIN = Path(__file__).with_name("opencode.js")


class Wire(NamedTuple):
    """One file. Both functions take its content, or None for no file, and give it as it should be."""

    path: str
    connect: Callable[[bytes | None, list[str]], bytes | None]  # also takes the hook's command
    cut: Callable[[bytes | None], bytes | None]


def wires(host: str, scope: Scope, project: str) -> list[Wire]:
    folder = _folder(host, scope, project)
    if host == "claude-code":
        # The command holds this machine's paths, so it stays out of the file that a team shares.
        name = {"project": "settings.local.json", "user": "settings.json", "managed": "managed-settings.json"}
        path = os.path.join(folder, name[scope])
        return [_in_settings(path, partial(_add_hooks, scope), _drop_hooks)]
    plugin = os.path.join(folder, "plugins", "toolsluice.js")
    found = [Wire(plugin, partial(_plugin, plugin, scope), lambda data: None if _is_plugin(data) else data)]
    if scope == "managed":  # version 1 looks for no plugins in this folder
        url, path = Path(plugin).as_uri(), os.path.join(folder, "opencode.json")
        found.append(_in_settings(path, partial(_list_plugin, url), partial(_unlist_plugin, url)))
    return found


def hook_command(host: str, policy: str, agent: str | None) -> list[str]:
    """Python must ignore the current folder and PYTHONPATH, or a `toolsluice/` there would be the gate."""
    isolated = "-EP" if Path(__file__).is_relative_to(site.getusersitepackages()) else "-I"
    command = [sys.executable, isolated, "-m", "toolsluice", "hook", host, "--policy", policy]
    return [*command, "--agent", agent] if agent else command


def config_folder() -> str:
    base = os.environ.get("XDG_CONFIG_HOME", "")
    return base if os.path.isabs(base) else os.path.expanduser("~/.config")


def _folder(host: str, scope: Scope, project: str) -> str:
    if scope == "managed":
        return MANAGED_FOLDERS[host]
    if scope == "project":
        return os.path.join(project, ".claude" if host == "claude-code" else ".opencode")
    if host == "claude-code":
        return os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))
    return os.path.abspath(os.environ.get("OPENCODE_CONFIG_DIR") or os.path.join(config_folder(), "opencode"))


def _in_settings(
    path: str, add: Callable[[list[str], Settings], None], drop: Callable[[Settings], None]
) -> Wire:
    return Wire(
        path,
        lambda data, command: edited(path, data, partial(add, command)),
        lambda data: edited(path, data, drop) if b"toolsluice" in (data or b"") else data,
    )


def _add_hooks(scope: Scope, command: list[str], settings: Settings) -> None:
    workspace = "" if scope == "project" else ' --workspace "$CLAUDE_PROJECT_DIR"'
    # A host too old for `onFailure` would let calls through once this Python is gone.
    line = f"{shlex.join(command)}{workspace} || exit 2"
    group = {
        "hooks": [{"type": "command", "command": line, "timeout": int(DEADLINE) + 10, "onFailure": "block"}]
    }
    hooks = member(settings, "hooks", {})
    for event in EVENTS:
        groups = member(hooks, event, [])
        if group not in groups:
            groups[:] = [*_without_ours(groups), group]


def _drop_hooks(settings: Settings) -> None:
    hooks = settings.get("hooks")
    for event, groups in list(hooks.items()) if isinstance(hooks, dict) else ():
        if isinstance(groups, list) and (kept := _without_ours(groups)) != groups:
            _keep(settings["hooks"], event, kept)
            _keep(settings, "hooks", hooks)


def _without_ours(groups: list[Json]) -> list[Json]:
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        if not isinstance(hooks, list) or not any(map(_is_ours, hooks)):
            kept.append(group)
        elif others := [hook for hook in hooks if not _is_ours(hook)]:
            kept.append(group | {"hooks": others})
    return kept


def _is_ours(hook: Json) -> bool:
    return isinstance(hook, dict) and _OURS in str(hook.get("command"))


def _plugin(path: str, scope: Scope, data: bytes | None, command: list[str]) -> bytes:
    if data is not None and not _is_plugin(data):
        raise GateError(f"{path} is there already, and toolsluice did not write it. Move it away first.")
    install = {"id": f"toolsluice-{scope}", "command": command, "everywhere": scope != "project"}
    return _PLUGIN.read_bytes().replace(b"INSTALL = {}", f"INSTALL = {json.dumps(install)}".encode())


def _is_plugin(data: bytes | None) -> bool:
    return _PLUGIN.read_bytes().splitlines()[0] in (data or b"")


def _list_plugin(url: str, command: list[str], settings: Settings) -> None:
    if url not in (plugins := member(settings, "plugin", [])):
        plugins.append(url)


def _unlist_plugin(url: str, settings: Settings) -> None:
    if isinstance(plugins := settings.get("plugin"), list) and url in plugins:
        _keep(settings, "plugin", [plugin for plugin in plugins if plugin != url])


def _keep(settings: Settings, key: str, rest: Json) -> None:
    if rest:
        settings[key] = rest
    else:
        del settings[key]
