"""Installs the programs that the tests need, if they are missing. Needs only Python's standard library.

Debian's packages are used where apt can be; everything else goes into .cache/.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

CACHE = Path(__file__).resolve().parent.parent / ".cache"
CONDA, NPM = CACHE / "conda", CACHE / "npm"
FOLDERS = [str(NPM / "node_modules" / ".bin"), str(CONDA / "bin")]
FILESYSTEM_SERVER = "@modelcontextprotocol/server-filesystem@2026.8.31"
# The conformance suite needs a newer Node.js than Debian's. Only these programs get it.
NEW_NODE, MCP = CACHE / "node24", CACHE / "mcp"
MCP_PROGRAMS = [
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/inspector@2.19.0",
    "@modelcontextprotocol/server-everything@2026.8.31",
]
OTHER_NAMES = {"chromium": ["chromium-browser", "google-chrome"]}


class Need(NamedTuple):
    program: str
    title: str
    debian: str | None
    conda: str | None


NEEDS = [
    Need("initdb", "the PostgreSQL server", "postgresql", "postgresql"),
    Need("chromium", "Chromium", "chromium", None),
    Need("rg", "ripgrep", "ripgrep", "ripgrep"),
    Need("git", "git", "git", "git"),
    Need("node", "Node.js", "nodejs", "nodejs"),
    Need("npm", "npm", "npm", "nodejs"),
    Need("llama-server", "llama.cpp", None, "llama.cpp=9222=cpu*"),
    *(
        [Need("bwrap", "bubblewrap 0.11 or later", "bubblewrap", "bubblewrap")]
        if sys.platform == "linux"
        else []
    ),
]


def find(program: str) -> str | None:
    debian_postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = os.pathsep.join([*FOLDERS, os.environ.get("PATH", os.defpath), *debian_postgres])
    found = (shutil.which(name, path=path) for name in [program, *OTHER_NAMES.get(program, [])])
    return next((each for each in found if each and (program != "bwrap" or has_overlays(each))), None)


def has_overlays(bwrap: str) -> bool:
    return b"--overlay" in subprocess.run([bwrap, "--help"], capture_output=True).stdout


def missing() -> list[Need]:
    return [need for need in NEEDS if not find(need.program)]


def run(*command: str | Path) -> bool:
    print("+", *command, flush=True)
    return subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0


def install_from_debian() -> None:
    packages = [need.debian for need in missing() if need.debian]
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if packages and all(map(shutil.which, ["apt-get", *sudo])):
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDPkg::Lock::Timeout=300"]
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *packages)


def install_from_conda_forge() -> None:
    packages = sorted({need.conda for need in missing() if need.conda})
    if packages and shutil.which("micromamba"):
        verb = "install" if (CONDA / "conda-meta").is_dir() else "create"
        run("micromamba", verb, "-qy", "-p", CONDA, "--override-channels", "-c", "conda-forge", *packages)


def new_node() -> str | None:
    for node in filter(None, (shutil.which("node", path=NEW_NODE / "bin"), find("node"))):
        if int(subprocess.check_output([node, "--version"]).lstrip(b"v").split(b".")[0]) >= 24:
            return node
    return None


def install_new_node() -> bool:
    if not new_node() and shutil.which("micromamba"):
        run(
            "micromamba",
            "create",
            "-qy",
            "-p",
            NEW_NODE,
            "--override-channels",
            "-c",
            "conda-forge",
            "nodejs=24",
        )
    return new_node() is not None


def install_from_npm(folder: Path, *packages: str) -> bool:
    installed = folder / "installed"
    if installed.is_file() and installed.read_text() == " ".join(packages):
        return True
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--loglevel=error"]
    if not (find("npm") and run("npm", "install", "--prefix", folder, *options, *packages)):
        return False
    installed.write_text(" ".join(packages))
    return True


def main() -> str | None:
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), *FOLDERS])
    install_from_debian()
    install_from_conda_forge()
    lacking = [f"{need.title} ({need.program})" for need in missing()]
    if not install_new_node():
        lacking.append("Node.js 24 or later")
    for folder, packages in ((NPM, [FILESYSTEM_SERVER]), (MCP, MCP_PROGRAMS)):
        if not install_from_npm(folder, *packages):
            lacking.append(f"{', '.join(packages)} (this script installs from npm once npm works)")
    if not lacking:
        return None
    advice = "Install them so that they are on PATH, then run make again."
    if any(need.conda for need in missing()) and not shutil.which("micromamba"):
        advice += (
            "\nWith micromamba on PATH, this script installs all but Chromium without root. To get it, see"
            "\nhttps://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
        )
    return "\n  ".join(["Some tests need programs that could not be installed:", *lacking]) + f"\n{advice}"


if __name__ == "__main__":
    sys.exit(main())
