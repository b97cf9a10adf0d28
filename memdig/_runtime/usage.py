"""What each allocator has handed out, and what it keeps. This needs only the standard library."""

import ctypes
import os
import re
import sys
from contextlib import suppress
from types import ModuleType
from typing import NamedTuple

from .modules import imported
from .probes import attempt

_STATISTICS_ROOM = 16 * 1024
_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
# These figures bear on reports of the whole program, the only ones that count modules.
_PROGRAM = ModuleType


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


_mallinfo2 = None
if sys.platform == "linux":
    with suppress(OSError, AttributeError):  # not glibc, or an old one
        _mallinfo2 = ctypes.PYFUNCTYPE(_Mallinfo2)(("mallinfo2", ctypes.PyDLL("libc.so.6")))
if os.name == "posix":
    _open_text = ctypes.pythonapi["fmemopen"]
    _open_text.restype = ctypes.c_void_p


def malloc_usage() -> MallocUsage | None:
    """None without glibc 2.33 or later, or where another malloc has taken its place."""
    if _mallinfo2 is None or not (info := _mallinfo2()).arena:
        return None
    usage = MallocUsage(info.uordblks + info.hblkhd, info.hblkhd, info.fordblks)
    adds_up = info.uordblks + info.fordblks == info.arena
    return attempt("malloc's statistics", lambda: usage if adds_up else None, _PROGRAM)


def pymalloc_usage() -> Usage | None:
    """None where Python leaves its small objects to malloc, or a tracer stands in front."""
    if os.name != "posix":
        return None
    # It gives its figures only as text, to a C stream.
    write = getattr(ctypes.pythonapi, "_PyObject_DebugMallocStats", None)
    text = ctypes.create_string_buffer(_STATISTICS_ROOM)
    if not (stream := ctypes.c_void_p(_open_text(text, ctypes.c_size_t(len(text) - 1), b"w"))):
        return None
    has_declined = write is not None and not write(stream)
    ctypes.pythonapi.fclose(stream)
    if has_declined:
        return None
    return attempt("the statistics of Python's allocator", lambda: _parsed(text.value), _PROGRAM)


def _parsed(text: bytes) -> Usage:
    lines = rb"(?:allocated blocks|available blocks|unused pools)[^=\n]*= *([\d,]+)"
    in_use, spare, unused = (int(figure.replace(b",", b"")) for figure in re.findall(lines, text))
    return Usage(in_use, spare + unused)


def arrow_usage() -> Usage | None:
    """`free` is the most that the pool can be keeping. None if it only passes on to malloc."""
    default_pool = imported("pyarrow.lib", "default_memory_pool")
    if default_pool is None or (pool := default_pool()).backend_name == "system":
        return None
    in_use = pool.bytes_allocated()
    return Usage(in_use, max((pool.max_memory() or 0) - in_use, 0))
