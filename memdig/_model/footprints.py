"""Where a holder lies in a process's memory."""

from typing import NamedTuple

# The words after an object's reference count: its class, and its length or first field.
MARK_OFFSET, MARK_BYTES = 8, 16


class Footprint(NamedTuple):
    """A fair sample of the objects that make up `size` bytes at `path`.

    Each has an address, and a mark in hexadecimal by which to know it in another process.
    """

    path: str
    size: int
    addresses: list[int]
    marks: list[str]
