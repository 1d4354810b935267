"""Which files hold credentials."""

import os

from toolsluice.effects.links import fold

_NAMES = frozenset(
    {".netrc", "_netrc", ".pgpass", ".git-credentials", ".pypirc", ".vault-token", ".credentials.json"}
)
_KEY_NAMES = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_NOT_KEYS = (".pub", ".md", ".py", ".js", ".ts", ".go", ".rs", ".c", ".h")
_KEY_ENDINGS = (".pem", ".key", ".p12", ".pfx", ".ppk", ".jks", ".keystore")
_EXAMPLES = frozenset({"example", "examples", "sample", "template", "tmpl", "dist"})
_PLACES = (
    "/.aws/credentials",
    "/.kube/config",
    "/.docker/config.json",
    "/.config/gh/hosts.yml",
    "/.config/gcloud/application_default_credentials.json",
    "/.cargo/credentials.toml",
    "/.codex/auth.json",
    "/opencode/auth.json",
    "/etc/shadow",
)
_PUBLIC_IN_SSH = ("config", "known_hosts", "authorized_keys")
_MAX_PEM_BYTES = 1 << 20


def is_credential_name(name: str) -> bool:
    name = fold(name).rstrip("~")
    if name.startswith((".env.", ".env-", ".env_")) or name.endswith(".env"):
        return _EXAMPLES.isdisjoint(name.replace("-", ".").replace("_", ".").split("."))
    if name.startswith(_KEY_NAMES):
        return not name.endswith(_NOT_KEYS)
    return name in _NAMES or name.endswith(_KEY_ENDINGS)


def is_credential(path: str, home: str) -> bool:
    folder, _, name = fold(path).rpartition("/")
    if is_credential_name(name):
        # A folder named .env is a virtual environment, and most .pem files are public certificates.
        return not os.path.isdir(path) and not (name.endswith(".pem") and _is_certificate(path))
    if folder.endswith("/.ssh"):
        return not name.endswith(".pub") and not name.startswith(_PUBLIC_IN_SSH)
    if folder.startswith("/proc/"):
        return name in ("environ", "mem")
    return f"{folder}/{name}".endswith(_PLACES) or "/.gnupg/" in path or path == f"{home}/.npmrc"


def _is_certificate(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_PEM_BYTES)
    except OSError:
        return False
    is_public = b"CERTIFICATE-----" in content or b"PUBLIC KEY-----" in content
    return is_public and b"PRIVATE KEY" not in content and len(content) < _MAX_PEM_BYTES
