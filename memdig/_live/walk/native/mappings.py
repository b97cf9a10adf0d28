"""The process's readable mappings, with what a look needs to know of each."""

import contextlib
import re
import sys
from typing import NamedTuple

from ...._runtime.allocators import is_thread_heap

_MAPPING = re.compile(rb"^(\w+)-(\w+) (\S+) \S+ \S+ (\d+) *(.*)$", re.MULTILINE)
_LARGEST_STACK_GUARD = 64 * 1024


class Mapping(NamedTuple):
    start: int
    stop: int
    is_file: bool
    is_stack: bool
    is_mallocs: bool


def readable_mappings() -> list[Mapping]:
    """In order; none where the system does not list them."""
    if sys.platform != "linux":
        return []
    listing = b""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as file:
        listing = file.read()
    mappings, guard_end = [], 0
    for first, last, permissions, inode, name in _MAPPING.findall(listing):
        start, stop = int(first, 16), int(last, 16)
        if permissions.startswith(b"r"):
            # A thread's stack lies just above a few pages that cannot be touched.
            is_stack = name == b"[stack]" or (start == guard_end and inode == b"0")
            is_mallocs = name == b"[heap]" or is_thread_heap(start)
            mappings.append(Mapping(start, stop, inode != b"0", is_stack, is_mallocs))
        elif stop - start <= _LARGEST_STACK_GUARD and inode == b"0":
            guard_end = stop
    return mappings
