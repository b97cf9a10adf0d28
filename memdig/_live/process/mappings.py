"""The process's mappings, and which of their pages are resident. Only Linux tells."""

import ctypes
import mmap
from typing import NamedTuple

import numpy as np

from ..._runtime.allocators import THREAD_HEAP, is_thread_heap
from ..._runtime.linux import maps

_PAGES_AT_ONCE = 1 << 18


class Mapping(NamedTuple):
    """`kind` is "code", "file", "malloc", "reserved" (as by other allocators) or "other"."""

    start: int
    stop: int
    resident: int
    kind: str


def read_mappings(listing: bytes | None = None) -> list[Mapping]:
    """In the order of their addresses, now or from an earlier `smaps`. None but on Linux."""
    try:
        rows = [
            (region, details.size(b"Rss"), b"nr" in details.flags)
            for region, details in maps.detailed(text=listing)
        ]
    except OSError:
        return []
    programs = {region.file for region, _, _ in rows if region.file and "x" in region.permissions}
    return [
        Mapping(*region[:2], resident, "code" if region.file in programs else _kind(region, spare))
        for region, resident, spare in rows
    ]


def _kind(region: maps.Region, is_reserved: bool) -> str:
    if region.file:
        return "file"
    if region.name == "[heap]":
        return "malloc"
    if not is_reserved:
        return "other"
    # numpy asks for huge pages, which splits a heap into several mappings.
    base = region.start - region.start % THREAD_HEAP
    return "malloc" if is_thread_heap(base) and region.stop <= base + THREAD_HEAP else "reserved"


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
