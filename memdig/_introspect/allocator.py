"""What the allocators really set aside for a block, which is more than was asked for."""

import struct
import sys
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from .memory import WORD, library_at, try_read, try_words, word_at, words_at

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
