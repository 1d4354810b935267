"""The real coding hosts, each run once against a stand-in model and with a home folder of its own."""

import json
import platform
import subprocess
import sys
from importlib.resources import files

from scripts.install_programs import CACHE
from tests.hooks.model import Model
from tests.services import program

_SYSTEM = f"{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
_OPENCODE = {1: (f"opencode-{_SYSTEM}", "1.19.5"), 2: (f"@opencode/cli-{_SYSTEM}", "2.2.5")}
_ONLINE = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "FREE_MODELS")


def claude_code(project, scripts, *options, cwd=None):
    """The model, and the arguments of each step that was stopped, as one that prompts is."""
    with Model(scripts) as model:
        env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "stand-in"}
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        command = [files("claude_agent_sdk") / "_bundled/claude", "-p", "MAIN", "--output-format", "json"]
        output = _run([*command, *(options or ["--permission-mode", "default"])], project, model, env, cwd)
    return model, [denial["tool_input"] for denial in json.loads(output)["permission_denials"]]


def opencode(version, project, scripts, *options, between=None, **env):
    with Model(scripts, between) as model:
        provider = {"options": {"baseURL": f"{model.url}/v1", "apiKey": "stand-in"}}
        name = env.pop("model", "stand-in")
        config = {"provider": {"anthropic": provider | {"models": {name: {}}}}, "model": f"anthropic/{name}"}
        project.write({"opencode.json": json.dumps(config)})
        env |= {f"OPENCODE_DISABLE_{name}": "1" for name in _ONLINE}
        env |= {"PWD": str(project.folder), "npm_config_registry": model.url, "npm_config_offline": "true"}
        private = ["--standalone"] if version == 2 else []
        _run([_opencode(version), "run", *private, *options, "MAIN"], project, model, env)
    return model


def _run(command, project, model, env, cwd=None):
    # Whatever else a host might ask of the world goes to our own server, which refuses it.
    env |= {"HTTP_PROXY": model.url, "HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1,localhost"}
    done = subprocess.run(
        command, cwd=cwd or project.folder, env=project.env | env, input="", capture_output=True, text=True
    )
    print(done.stderr)
    return done.stdout


def _opencode(version):
    package, release = _OPENCODE[version]
    folder = CACHE / f"opencode-{release}"
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}-{id(folder)}")  # tests may run side by side
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(
            [program("npm"), "install", "--prefix", draft, *options, f"{package}@{release}"], check=True
        )
        if not folder.exists():
            draft.rename(folder)
    return folder / "node_modules" / package / "bin/opencode"
