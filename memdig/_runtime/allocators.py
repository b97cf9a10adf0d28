"""What the allocators set aside for a block, what they have handed out, and what they keep."""

import ctypes
import os
import re
import struct
import sys
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .memory import WORD, library_at, try_read, try_words, word_at, words_at
from .modules import imported

Sizes = NDArray[np.int64]
S = TypeVar("S", int, Sizes)

THREAD_HEAP = 64 * 1024 * 1024

_ALIGNMENT = 2 * WORD
_SMALLEST_CHUNK = 4 * WORD
_LARGEST_POOLED = 512
_POOL_BYTES = 1 << 14
_POOL_SIZE_FIELDS = 4 * WORD + 4
_PAGE = 4096
_MAPPED, _FLAGS = 2, 7
_MOST_ROUNDING, _LARGEST_SPARE = 5 * WORD, 1 << 36
# Python keeps small objects in pools of its own, unless PYTHONMALLOC says otherwise.
_HAS_POOLS = sys.getallocatedblocks() > 0


def malloc_slack(sizes: S) -> S:
    """The header and the rounding that glibc's malloc adds to blocks; others add about as much."""
    rounded = (sizes + (WORD + _ALIGNMENT - 1)) & -_ALIGNMENT
    return rounded + (rounded < _SMALLEST_CHUNK) * _ALIGNMENT - sizes


def object_slack(size: int) -> int:
    """The same for the block of a Python object."""
    return -size % _ALIGNMENT if _HAS_POOLS and size <= _LARGEST_POOLED else malloc_slack(size)


def _has_chunk_headers() -> bool:
    """Whether a large object follows a word with the size of its block, as with glibc's malloc."""
    # With another allocator, the page before an object may not be mapped.
    probes = [probe for probe in map(bytes, range(2000, 4000, 500)) if id(probe) % _PAGE]
    for probe in probes:
        size, chunk = sys.getsizeof(probe), word_at(id(probe) - WORD) & ~_FLAGS
        if not 0 <= chunk - size - malloc_slack(size) <= _ALIGNMENT:
            return False
    return sys.platform == "linux" and bool(probes)


HAS_CHUNK_HEADERS = _has_chunk_headers()


def spare_after_malloc(addresses: Sizes, sizes: Sizes) -> Sizes:
    """How much larger than `sizes` the blocks of held, untracked objects are, beyond rounding."""
    spare = np.zeros_like(sizes)
    if not HAS_CHUNK_HEADERS:
        return spare
    headers = words_at(addresses - WORD)
    beyond = (headers & ~_FLAGS) - sizes
    at = ((beyond >= _MOST_ROUNDING) & (beyond < _LARGEST_SPARE)).nonzero()[0]
    if len(at):
        at = at[(headers[at] & WORD == 0) & (headers[at] > _LARGEST_POOLED * _HAS_POOLS)]
        at = at[(headers[at] & _MAPPED == 0) | (beyond[at] > 2 * _PAGE)]
        at = at[(_pool_blocks(addresses[at]) == 0) & ~_are_static(addresses[at])]
        spare[at] = beyond[at] - malloc_slack(sizes[at])
    return spare


def spare_in_pools(addresses: Sizes, sizes: Sizes) -> Sizes:
    """The same for objects in Python's own pools. It takes a system call for each pool."""
    beyond = _pool_blocks(addresses) - sizes
    return np.where(beyond >= _ALIGNMENT, beyond - _ALIGNMENT // 2, 0)


def _pool_blocks(addresses: Sizes) -> Sizes:
    """The size of the blocks in each object's pool, or 0 if it is in none."""
    pools, which = np.unique(addresses & -_POOL_BYTES, return_inverse=True)
    return np.array(list(map(_block_size, pools.tolist())), np.int64)[which]


def _block_size(pool: int) -> int:
    """A pool's header has its size class, and the offset of the last block of that size."""
    fields = try_read(pool + _POOL_SIZE_FIELDS, 12) if _HAS_POOLS else None
    size_class, _, last_offset = struct.unpack("III", fields or bytes(12))
    size: int = (size_class + 1) * _ALIGNMENT
    return size if size <= _LARGEST_POOLED and last_offset == _POOL_BYTES - size else 0


def _are_static(addresses: Sizes) -> NDArray[np.bool_]:
    """The word before an object in a library's own data is its neighbour's."""
    _, firsts, which = np.unique(addresses // _PAGE, return_index=True, return_inverse=True)
    return np.array([library_at(at) is not None for at in addresses[firsts].tolist()], bool)[which]


def is_thread_heap(start: int) -> bool:
    """Whether glibc's heap for a further thread starts here: aligned, and with its header."""
    header = try_words(start, 4) if HAS_CHUNK_HEADERS and not start % THREAD_HEAP else None
    arena, _, size, usable = header or (0, 0, 0, 0)
    return 0 < arena % THREAD_HEAP < _PAGE and 0 < size <= usable <= THREAD_HEAP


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
