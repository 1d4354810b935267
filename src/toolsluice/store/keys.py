"""The store's key: it encrypts what calls carry, and signs digests and the audit log."""

import binascii
import os
from functools import cached_property
from typing import TYPE_CHECKING

from toolsluice.errors import StoreError
from toolsluice.hashing import blake2b
from toolsluice.values import Json, dumps, loads

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_VARIABLE = "TOOLSLUICE_KEY"
HOW_TO_MAKE = "Make one with: openssl rand -base64 32 | tr '+/' '-_'"
_NONCE_BYTES = 12
SEAL_BYTES = _NONCE_BYTES + 16  # what sealing adds


def state_folder() -> str:
    base = os.environ.get("XDG_STATE_HOME", "")
    base = base if os.path.isabs(base) else os.path.expanduser("~/.local/state")
    return os.path.realpath(os.path.join(base, "toolsluice"))


def new_id() -> str:
    return os.urandom(8).hex()


class Key:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._signer = blake2b(key=self._derive(b"sign"), digest_size=16)
        self.fingerprint = self._derive(b"fingerprint")[:8].hex()

    @classmethod
    def parse(cls, text: str, source: str) -> "Key":
        standard = text.strip().rstrip("=").replace("-", "+").replace("_", "/")
        try:
            secret = binascii.a2b_base64(f"{standard}=", strict_mode=True)
        except ValueError:
            secret = b""
        if len(secret) != 32:
            raise StoreError(f"{source} must hold 32 bytes in URL-safe base64. {HOW_TO_MAKE}")
        return cls(secret)

    @property
    def text(self) -> str:
        return binascii.b2a_base64(self._secret, newline=False).decode().replace("+", "-").replace("/", "_")

    def digest(self, *parts: str) -> str:
        """Keyed, so that nobody can test guesses at a secret against it. Only the last part may hold NUL."""
        signer = self._signer.copy()
        signer.update("\0".join(parts).encode(errors="surrogatepass"))
        return signer.hexdigest()

    def seal(self, value: Json, label: str) -> bytes:
        """Encrypt a value so that it opens only under the same label."""
        return self.seal_bytes(dumps(value).encode(errors="backslashreplace"), label)

    def open(self, sealed: bytes, label: str) -> Json:
        return loads(self.open_bytes(sealed, label).decode())

    def seal_bytes(self, data: bytes, label: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, label.encode())

    def open_bytes(self, sealed: bytes, label: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], label.encode())
        except (InvalidTag, ValueError):
            raise StoreError("A stored call does not decrypt: the store was changed from outside.") from None

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._derive(b"encrypt"))

    def _derive(self, purpose: bytes) -> bytes:
        return blake2b(purpose, key=self._secret, digest_size=32).digest()


def key_from_variable() -> Key | None:
    text = os.environ.get(KEY_VARIABLE)
    return None if text is None else Key.parse(text, KEY_VARIABLE)


def key_from_file(*, create: bool) -> Key:
    path = os.path.join(state_folder(), "key")
    try:
        if create and not os.path.exists(path):
            _create(path)
        with open(path, encoding="utf-8-sig", errors="replace") as stream:
            return Key.parse(stream.read(1024), path)
    except OSError as error:
        raise StoreError(
            f"No key for the store: {path}: {error.strerror}. Set {KEY_VARIABLE} instead."
        ) from None


def _create(path: str) -> None:
    """The file appears whole or not at all, and of processes that start together the first wins."""
    folder, draft = os.path.dirname(path), f"{path}.{new_id()}"
    os.makedirs(folder, mode=0o700, exist_ok=True)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:
        try:
            stream.write(Key(os.urandom(32)).text + "\n")
            stream.flush()
            os.fsync(stream.fileno())
            os.link(draft, path)
        except FileExistsError:
            pass
        finally:
            os.unlink(draft)
