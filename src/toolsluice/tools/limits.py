"""How large a call and its result may be."""

from typing import NamedTuple


class Limits(NamedTuple):
    argument_bytes: int = 8 * 1024 * 1024
    depth: int = 64
    output_chars: int = 50_000
