"""BLAKE2 as hashlib gives it, but without loading OpenSSL, which would cost each start of the hook."""

from _blake2 import blake2b, blake2s

__all__ = ["blake2b", "blake2s"]
