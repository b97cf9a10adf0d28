"""What glibc's malloc, Python's and Arrow's have handed out, and what they keep."""

import ctypes
import os
import re
import sys
from typing import NamedTuple

from .modules import imported

_STATISTICS_ROOM = 16 * 1024
_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _Mallinfo2(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _FIELDS.split()]


class Usage(NamedTuple):
    in_use: int
    free: int


class MallocUsage(NamedTuple):
    """Bytes over all arenas. `mapped` is the part of `in_use` that has mappings of its own."""

    in_use: int
    mapped: int
    free: int


_mallinfo2 = getattr(ctypes.PyDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
if _mallinfo2 is not None:
    _mallinfo2.restype = _Mallinfo2
if os.name == "posix":
    _open_text = ctypes.pythonapi["fmemopen"]
    _open_text.restype = ctypes.c_void_p


def malloc_usage() -> MallocUsage | None:
    """None without glibc 2.33 or later, or where another malloc has taken its place."""
    if _mallinfo2 is None or not (info := _mallinfo2()).arena:
        return None
    return MallocUsage(info.uordblks + info.hblkhd, info.hblkhd, info.fordblks)


def pymalloc_usage() -> Usage | None:
    """Python's allocator of small objects gives its figures only as text, to a C stream."""
    if os.name != "posix" or not hasattr(ctypes.pythonapi, "_PyObject_DebugMallocStats"):
        return None
    text = ctypes.create_string_buffer(_STATISTICS_ROOM)
    stream = ctypes.c_void_p(_open_text(text, ctypes.c_size_t(len(text) - 1), b"w"))
    if not stream:
        return None
    ctypes.pythonapi._PyObject_DebugMallocStats(stream)
    ctypes.pythonapi.fclose(stream)
    lines = rb"(?:allocated blocks|available blocks|unused pools)[^=\n]*= *([\d,]+)"
    figures = [int(figure.replace(b",", b"")) for figure in re.findall(lines, text.value)]
    return Usage(figures[0], figures[1] + figures[2]) if len(figures) == 3 else None


def arrow_usage() -> Usage | None:
    """`free` is the most that the pool can be keeping. None if it only passes on to malloc."""
    default_pool = imported("pyarrow.lib", "default_memory_pool")
    if default_pool is None or (pool := default_pool()).backend_name == "system":
        return None
    in_use = pool.bytes_allocated()
    return Usage(in_use, max((pool.max_memory() or 0) - in_use, 0))
