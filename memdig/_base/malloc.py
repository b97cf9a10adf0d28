"""What glibc's malloc has handed out, and what it keeps."""

import ctypes
import sys
from typing import NamedTuple

_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _Mallinfo2(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _FIELDS.split()]


class MallocUsage(NamedTuple):
    """Bytes over all arenas. `mapped` is the part of `in_use` that has mappings of its own."""

    in_use: int
    mapped: int
    free: int


_mallinfo2 = getattr(ctypes.PyDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
if _mallinfo2 is not None:
    _mallinfo2.restype = _Mallinfo2


def malloc_usage() -> MallocUsage | None:
    """None without glibc 2.33 or later, or where another malloc has taken its place."""
    if _mallinfo2 is None or not (info := _mallinfo2()).arena:
        return None
    return MallocUsage(info.uordblks + info.hblkhd, info.hblkhd, info.fordblks)
