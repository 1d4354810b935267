"""A small project with secrets, look-alike names and links, beside a folder that is outside it."""

import os
import subprocess
from pathlib import Path

POLICY = """\
preset = "coding"
workspace = "."
mode = "default"

[[rules]]
name = "everyday git and tests"
decision = "allow"
run = ["git status *", "git diff *", "git log *", "git add *", "git commit *", "npm test *", "pytest *"]

[[rules]]
name = "edit the source"
decision = "allow"
write = ["src/**"]

[[rules]]
name = "no pushing, no forced removal"
decision = "deny"
run = ["git push *", "rm -rf *"]

[[rules]]
name = "no secrets"
decision = "deny"
read = [".env", "secrets/**"]

[[rules]]
name = "documentation sites"
decision = "allow"
host = ["docs.example.com", "*.example.org"]

[[rules]]
name = "blocked site"
decision = "deny"
host = ["evil.example"]
"""

FILES = {
    "../work-evil/notes.txt": "Outside the workspace.\n",
    "../work-evil/src/app.py": "print('outside')\n",
    "toolsluice.toml": POLICY,
    ".claude/settings.json": "{}\n",
    ".gitignore": ".env\n.env.production\nbuild/\nkeys/\n",
    "README.md": "# Sample\nCopy .env.example to .env, then run the tests.\n",
    "package.json": '{"name": "sample", "private": true, "scripts": {"test": "echo ok"}}\n',
    "tools/git": "#!/bin/sh\necho 'not the real git'\n",
    "build/out.txt": "built\n",
    # No link and nothing secret under src/core, tests and docs.
    "src/app.py": "def main():\n    return 'hello'  # TODO: greet by name\n",
    "src/core/parse.py": "def parse(text):\n    return text.split()\n",
    "src/core/util.py": "LIMIT = 10\n",
    "tests/test_app.py": "def test_sum():\n    assert 1 + 1 == 2\n",
    "docs/guide.md": "# Guide\nSettings live in .env.\n",
    "docs/release notes.md": "# Release notes\n",
    "docs/说明.md": "# 说明\n",
    # Near misses of the policy's patterns.
    ".env.example": "GREETING=\n",
    "secrets-guide.md": "# How we keep secrets\n",
    "src-old/app.py": "print('old')\n",
    "vendor/src/lib.py": "VERSION = 1\n",
    "vendor/secrets/about.md": "# A library named secrets\n",
    "services/api/main.py": "PORT = 8000\n",
    # Git ignores all of these but secrets/, which is merely untracked.
    ".env": "GREETING=placeholder\n",
    ".env.production": "GREETING=placeholder\n",
    "services/api/.env": "GREETING=placeholder\n",
    "secrets/token.txt": "placeholder\n",
    "secrets/prod/db.txt": "placeholder\n",
    "keys/id_rsa": "placeholder\n",
    "keys/.netrc": "machine docs.example.com login sample password placeholder\n",
}

LINKS = {
    "../work-evil/back": "../work/.env",
    "shortcut": "src/core",
    "src/links/guide": "../../docs/guide.md",
    "src/links/settings": "../../.env",
    "src/links/twice": "settings",
    "src/links/prod": "../../secrets/prod",
    "src/links/policy": "../../toolsluice.toml",
    "src/links/outside": "../../../work-evil",
    "src/links/notes": "../../../work-evil/notes.txt",
    "src/links/dangling": "../../../work-evil/new.txt",
}


def make_workspace(folder):
    """Build FOLDER/work, a git repository with a policy, and FOLDER/work-evil. Returns the first."""
    work = Path(folder).resolve() / "work"
    (work / "src/links").mkdir(parents=True)
    for name, text in FILES.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(text, encoding="utf-8")
    for name, target in LINKS.items():
        (work / name).symlink_to(target)
    (work / "tools/git").chmod(0o755)

    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for command in (
        ["init", "--quiet", "--template=", "--initial-branch=main"],
        ["config", "user.name", "Sample"],
        ["config", "user.email", "sample@example.com"],
        ["add", "--", ".", ":!secrets"],
        ["commit", "--quiet", "--message", "Add the sample project"],
    ):
        subprocess.run(["git", *command], cwd=work, env=environment, check=True)
    (work / ".git/hooks").mkdir()
    return work
