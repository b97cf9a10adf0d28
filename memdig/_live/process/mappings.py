"""The process's mappings, and which of their pages are resident. Only Linux tells."""

import ctypes
import mmap
import sys
from typing import NamedTuple

import numpy as np

from ..._runtime.allocators import THREAD_HEAP, is_thread_heap

_LISTING = "/proc/self/smaps"
_PAGES_AT_ONCE = 1 << 18


class Mapping(NamedTuple):
    """`kind` is "code", "file", "malloc", "reserved" (as by other allocators) or "other"."""

    start: int
    stop: int
    resident: int
    kind: str


def read_mappings() -> list[Mapping]:
    """In the order of their addresses; none where the system does not list them."""
    if sys.platform != "linux":
        return []
    rows, programs = [], set()
    try:
        with open(_LISTING, "rb") as listing:
            header, resident = b"", 0
            for line in listing:
                if not header:
                    header = line
                elif line.startswith(b"Rss:"):
                    resident = int(line.split()[1]) * 1024
                elif line.startswith(b"VmFlags:"):
                    span, permissions, _, device, inode, *name = header.split(maxsplit=5)
                    file = (device, inode) if inode != b"0" else None
                    if file and b"x" in permissions:
                        programs.add(file)
                    start, stop = (int(address, 16) for address in span.split(b"-"))
                    kind = "file" if file else _anonymous_kind(start, stop, name, b" nr" in line)
                    rows.append((Mapping(start, stop, resident, kind), file))
                    header = b""
    except OSError:
        return []
    return [row._replace(kind="code") if file in programs else row for row, file in rows]


def _anonymous_kind(start: int, stop: int, name: list[bytes], is_reserved: bool) -> str:
    if name == [b"[heap]\n"]:
        return "malloc"
    if not is_reserved:
        return "other"
    # numpy asks for huge pages, which splits a heap into several mappings.
    base = start - start % THREAD_HEAP
    return "malloc" if is_thread_heap(base) and stop <= base + THREAD_HEAP else "reserved"


def absent_bytes(start: int, stop: int) -> int:
    """How much of a range of anonymous memory was never touched, or has been swapped out."""
    first, last = -(-start // mmap.PAGESIZE), stop // mmap.PAGESIZE
    absent = 0
    for page in range(first, last, _PAGES_AT_ONCE):
        flags = np.ones(min(last - page, _PAGES_AT_ONCE), np.uint8)
        ctypes.pythonapi.mincore(
            ctypes.c_void_p(page * mmap.PAGESIZE),
            ctypes.c_size_t(len(flags) * mmap.PAGESIZE),
            ctypes.c_void_p(flags.ctypes.data),
        )
        absent += len(flags) - int(np.count_nonzero(flags & 1))
    return absent * mmap.PAGESIZE
