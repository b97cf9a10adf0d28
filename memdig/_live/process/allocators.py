"""What the allocators of Python, Arrow and CUDA say that they have in use and keep."""

import ctypes
import os
import re
import sys
from typing import NamedTuple

from ..._base.malloc import malloc_usage

_STATISTICS_ROOM = 16 * 1024


class Usage(NamedTuple):
    in_use: int
    free: int


def bytes_in_use() -> int | None:
    """What malloc, pymalloc and Arrow's pool have handed out; None if malloc cannot tell."""
    if (malloc := malloc_usage()) is None:
        return None
    return malloc.in_use + sum(usage.in_use for usage in (pymalloc_usage(), arrow_usage()) if usage)


def pymalloc_usage() -> Usage | None:
    """Python's allocator of small objects gives its figures only as text, to a C stream."""
    if os.name != "posix" or not hasattr(ctypes.pythonapi, "_PyObject_DebugMallocStats"):
        return None
    text = ctypes.create_string_buffer(_STATISTICS_ROOM)
    open_text = ctypes.pythonapi["fmemopen"]
    open_text.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(open_text(text, ctypes.c_size_t(len(text) - 1), b"w"))
    if not stream:
        return None
    ctypes.pythonapi["_PyObject_DebugMallocStats"](stream)
    ctypes.pythonapi["fclose"](stream)
    lines = rb"(?:allocated blocks|available blocks|unused pools)[^=\n]*= *([\d,]+)"
    figures = [int(figure.replace(b",", b"")) for figure in re.findall(lines, text.value)]
    return Usage(figures[0], figures[1] + figures[2]) if len(figures) == 3 else None


def arrow_usage() -> Usage | None:
    """`free` is the most that the pool can be keeping. None if it only passes on to malloc."""
    default_pool = getattr(sys.modules.get("pyarrow.lib"), "default_memory_pool", None)
    if default_pool is None or (pool := default_pool()).backend_name == "system":
        return None
    in_use = pool.bytes_allocated()
    return Usage(in_use, max((pool.max_memory() or 0) - in_use, 0))


def cuda_usage() -> Usage | None:
    """Over all devices. None unless torch has started CUDA, which asking would otherwise do."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not hasattr(cuda, "memory_reserved") or not cuda.is_initialized():
        return None
    devices = range(cuda.device_count())
    in_use = sum(map(cuda.memory_allocated, devices))
    return Usage(in_use, max(sum(map(cuda.memory_reserved, devices)) - in_use, 0))
