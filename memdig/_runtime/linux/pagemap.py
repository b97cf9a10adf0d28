"""How much of a privately mapped file this process has written to, and so has copied."""

import mmap
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from ..memory import AddressSpace, Words

# Bits of a page's entry.
_FROM_FILE, _SWAPPED, _PRESENT = 61, 62, 63
_ENTRY_BYTES = 8
_PAGES_AT_ONCE = 1 << 16


def written_bytes(starts: Words, stops: Words, space: AddressSpace) -> Words:
    """For ranges of mapped files. It is 0 where the system does not tell."""
    written = np.zeros(len(starts), np.int64)
    with suppress(OSError), open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for at, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
            if space.is_copy_on_write(start):
                step = _PAGES_AT_ONCE * mmap.PAGESIZE
                pieces = ((low, min(low + step, stop)) for low in range(start, stop, step))
                written[at] = sum(_written_between(pagemap, *piece) for piece in pieces)
    return written


def _written_between(pagemap: BinaryIO, start: int, stop: int) -> int:
    first, last = start // mmap.PAGESIZE, (stop - 1) // mmap.PAGESIZE
    pagemap.seek(first * _ENTRY_BYTES)
    entries = np.frombuffer(pagemap.read((last + 1 - first) * _ENTRY_BYTES), np.int64)
    is_copy = (entries >> _PRESENT | entries >> _SWAPPED) & ~(entries >> _FROM_FILE) & 1
    edges = np.clip(
        (first + np.arange(len(entries) + 1, dtype=np.int64)) * mmap.PAGESIZE, start, stop
    )
    return int(np.diff(edges) @ is_copy)
