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
]


def find(program: str) -> str | None:
    debian_postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = os.pathsep.join([*FOLDERS, os.environ.get("PATH", os.defpath), *debian_postgres])
    found = (shutil.which(name, path=path) for name in [program, *OTHER_NAMES.get(program, [])])
    return next(filter(None, found), None)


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


def install_from_npm() -> bool:
    installed = NPM / "installed"
    if installed.is_file() and installed.read_text() == FILESYSTEM_SERVER:
        return True
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--loglevel=error"]
    if not (find("npm") and run("npm", "install", "--prefix", NPM, *options, FILESYSTEM_SERVER)):
        return False
    installed.write_text(FILESYSTEM_SERVER)
    return True


def main() -> str | None:
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), *FOLDERS])
    install_from_debian()
    install_from_conda_forge()
    lacking = [f"{need.title} ({need.program})" for need in missing()]
    if not install_from_npm():
        lacking.append(f"{FILESYSTEM_SERVER} (this script installs it once npm works)")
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
