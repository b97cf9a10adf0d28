"""What glibc's malloc and Python's own allocator set aside for a block."""

import ctypes
import os
import struct
import sys
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from .cpython.interpreter import FREE_THREADED
from .memory import WORD, Words, library_at, try_read, try_words, words_at
from .probes import attempt
from .usage import malloc_usage

S = TypeVar("S", int, Words)

THREAD_HEAP = 64 * 1024 * 1024

_ALIGNMENT = 2 * WORD
_SMALLEST_CHUNK = 4 * WORD
_LARGEST_POOLED = 512
_POOL_BYTES = 1 << 14
_POOL_SIZE_FIELDS = 4 * WORD + 4
_PAGE = 4096
# A glibc chunk's header is the word before the block: its size, with flags in the low bits.
_MAPPED, _FLAGS = 2, 7
_MOST_ROUNDING, _LARGEST_SPARE = 5 * WORD, 1 << 36
_PROBE_SIZES = range(2000, 4000, 500)

_USES_MIMALLOC = FREE_THREADED or "mimalloc" in os.environ.get("PYTHONMALLOC", "")
# Python keeps small objects in pools of its own, unless PYTHONMALLOC says otherwise.
_HAS_POOLS = sys.getallocatedblocks() > 0 and not _USES_MIMALLOC
# Under `-X dev`, each block has two words in front, which end in these bytes, and one behind.
_DEBUG_BYTES = 3 * WORD * (try_read(id(_sample := object()) - 7, 7) == b"\xfd" * 7)


def malloc_slack(sizes: S) -> S:
    """The header and the rounding that glibc's malloc adds to blocks; others add about as much."""
    rounded = (sizes + (WORD + _ALIGNMENT - 1)) & -_ALIGNMENT
    return rounded + (rounded < _SMALLEST_CHUNK) * _ALIGNMENT - sizes


def object_slack(size: int) -> int:
    """The same for the block of a Python object."""
    return -size % _ALIGNMENT if _HAS_POOLS and size <= _LARGEST_POOLED else malloc_slack(size)


def _follows_header(address: int, size: int) -> bool:
    [header] = try_words(address - WORD, 1) or [0]
    is_whole_page = header & _MAPPED and size < header <= _PAGE + _FLAGS
    return bool(is_whole_page) or 0 <= (header & ~_FLAGS) - size - malloc_slack(size) <= _ALIGNMENT


def _probe_chunks() -> bool:
    malloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.pythonapi))
    blocks = list(map(malloc, _PROBE_SIZES))
    have_headers = all(map(_follows_header, blocks, _PROBE_SIZES))
    for block in blocks:
        ctypes.pythonapi.free(ctypes.c_void_p(block))
    return have_headers


def _has_chunk_headers() -> bool:
    if sys.platform != "linux":
        return False
    # Only glibc's malloc is expected to have them, and it can be slow to say that it is in use.
    return _probe_chunks() or bool(
        malloc_usage() and attempt("malloc's blocks", _probe_chunks, bytes)
    )


HAS_CHUNK_HEADERS = _has_chunk_headers()
_OBJECTS_ARE_CHUNKS = HAS_CHUNK_HEADERS and all(
    _follows_header(id(probe), sys.getsizeof(probe)) for probe in map(bytes, _PROBE_SIZES)
)


def allocated_size(pointer: int) -> int | None:
    """The size of the block that glibc's malloc returned this pointer for."""
    header = try_words(pointer - WORD, 1) if HAS_CHUNK_HEADERS else None
    size = (header[0] & ~_FLAGS) - 2 * WORD if header else 0
    return size if size > 0 and try_read(pointer + size - 1, 1) else None


def mapped_chunk_bytes(first_words: Words, second_words: Words) -> Words:
    """Given the first two words of pages: the size of the mmapped chunk that starts each, or 0.

    Since glibc 2.43, its header says two words less than the whole pages that it has.
    """
    sizes = second_words & ~_FLAGS
    pages = (sizes + _ALIGNMENT) & -_PAGE
    is_chunk = (first_words == 0) & (second_words & _FLAGS == _MAPPED) & (pages >= sizes)
    return np.where(is_chunk & (sizes > 0) & (sizes % _ALIGNMENT == 0), pages, 0)


def spare_after_malloc(addresses: Words, sizes: Words) -> Words:
    """How much larger than `sizes` the blocks of held, untracked objects are, beyond rounding."""
    spare = np.zeros_like(sizes)
    if not _OBJECTS_ARE_CHUNKS:
        return spare
    headers = words_at(addresses - WORD)
    beyond = (headers & ~_FLAGS) - sizes
    at = ((beyond >= _MOST_ROUNDING) & (beyond < _LARGEST_SPARE)).nonzero()[0]
    if len(at):
        at = at[(headers[at] & WORD == 0) & (headers[at] > _LARGEST_POOLED * _HAS_POOLS)]
        at = at[(headers[at] & _MAPPED == 0) | (beyond[at] > 2 * _PAGE)]
        at = at[(pool_blocks(addresses[at]) == 0) & ~_are_static(addresses[at])]
        spare[at] = beyond[at] - malloc_slack(sizes[at])
    return spare


def spare_in_pools(addresses: Words, sizes: Words) -> Words:
    """The same for objects in Python's own pools. It takes a system call for each pool."""
    beyond = pool_blocks(addresses) - sizes - _DEBUG_BYTES
    return np.where(beyond >= _ALIGNMENT, beyond - _ALIGNMENT // 2, 0)


def pool_blocks(addresses: Words) -> Words:
    """The size of the blocks in each object's pool, or 0 if it is in none."""
    pools, which = np.unique(addresses & -_POOL_BYTES, return_inverse=True)
    return np.array(list(map(_block_size, pools.tolist())), np.int64)[which]


def _block_size(pool: int) -> int:
    """A pool's header has its size class, and the offset of the last block of that size."""
    fields = try_read(pool + _POOL_SIZE_FIELDS, 12) if _HAS_POOLS else None
    size_class, _, last_offset = struct.unpack("III", fields or bytes(12))
    size: int = (size_class + 1) * _ALIGNMENT
    return size if size <= _LARGEST_POOLED and last_offset == _POOL_BYTES - size else 0


def has_size(address: int, size: int) -> bool:
    """Whether the small block around an address has this size. True if no pool can tell."""
    spare = _block_size(address & -_POOL_BYTES) - _DEBUG_BYTES - size
    return not _HAS_POOLS or 0 <= spare < _ALIGNMENT


def _probe_pools() -> bool:
    return all(has_size(id(probe), sys.getsizeof(probe)) for probe in map(bytes, (50, 300)))


if not attempt("the pools of Python's allocator", _probe_pools, bytes):
    _HAS_POOLS = _OBJECTS_ARE_CHUNKS = False


def _are_static(addresses: Words) -> NDArray[np.bool_]:
    """The word before an object in a library's own data is its neighbour's."""
    _, firsts, which = np.unique(addresses // _PAGE, return_index=True, return_inverse=True)
    return np.array([library_at(at) is not None for at in addresses[firsts].tolist()], bool)[which]


def arena_of_heap(start: int) -> int:
    """The arena's address if glibc's heap for a further thread starts here, or else 0."""
    header = try_words(start, 4) if HAS_CHUNK_HEADERS and not start % THREAD_HEAP else None
    arena, _, size, usable = header or (0, 0, 0, 0)
    return arena if 0 < arena % THREAD_HEAP < _PAGE and 0 < size <= usable <= THREAD_HEAP else 0


def is_thread_heap(start: int) -> bool:
    return bool(arena_of_heap(start))
