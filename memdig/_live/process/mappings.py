"""The process's mappings, and which of their pages are resident. Only Linux tells."""

import ctypes
import mmap
from typing import NamedTuple

import numpy as np

from ..._runtime.allocators import THREAD_HEAP, arena_of_heap
from ..._runtime.linux import maps

_PAGES_AT_ONCE = 1 << 18


class Mapping(NamedTuple):
    """`kind` is "code", "file", "malloc", "reserved" (as by other allocators) or "other"."""

    start: int
    stop: int
    resident: int
    kind: str
    # A mapped file's resident pages that were not written to, which the system can drop.
    droppable: int = 0
    # For one of glibc's heaps for further threads, the address of its arena.
    arena: int = 0


def read_mappings(listing: bytes | None = None) -> list[Mapping]:
    """In the order of their addresses, now or from an earlier `smaps`. None but on Linux."""
    try:
        rows = [(region, _mapping(region, more)) for region, more in maps.detailed(text=listing)]
    except OSError:
        return []
    programs = {region.file for region, _ in rows if region.file and "x" in region.permissions}
    return [Mapping(*row[:3], "code") if region.file in programs else row for region, row in rows]


def _mapping(region: maps.Region, details: maps.Details) -> Mapping:
    start, stop, resident = region.start, region.stop, details.size(b"Rss")
    if region.file:
        droppable = 0 if region.is_shared_memory else resident - details.size(b"Anonymous")
        return Mapping(start, stop, resident, "file", droppable)
    if region.name == "[heap]":
        return Mapping(start, stop, resident, "malloc")
    # numpy asks for huge pages, which splits a heap into several mappings.
    base = start - start % THREAD_HEAP
    if resident and stop <= base + THREAD_HEAP and (arena := arena_of_heap(base)):
        return Mapping(start, stop, resident, "malloc", arena=arena)
    return Mapping(start, stop, resident, "reserved" if b"nr" in details.flags else "other")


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
