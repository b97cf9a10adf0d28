"""Finds the block of memory that a pointer leads to, from the allocators' own headers.

It knows glibc's malloc and Python's allocator for small objects. Every read goes through the
kernel, so a stale or made-up pointer gives a useless answer, but never a crash.
"""

import bisect
import ctypes
import functools
import sys
from collections.abc import Sequence
from typing import NamedTuple

from ...._runtime.allocators import HAS_CHUNK_HEADERS
from ...._runtime.cpython import classes
from ...._runtime.memory import WORD, library_at, try_read, try_words
from .mappings import Mapping, readable_mappings

_PAGE = 4096
_UNREADABLE = (0,) * (_PAGE // WORD)

_POOL, _POOL_HEADER, _LARGEST_POOLED = 16 * 1024, 48, 512
_ALIGNMENT, _SMALLEST_CHUNK = 16, 32
_PREVIOUS_IN_USE, _MAPPED, _FLAGS = 1, 2, 7
_FARTHEST_OWNER, _FARTHEST_MAPPED = 64, 2 * 1024 * 1024
# A slot of a Rust table has a byte that says it is empty or deleted, or has 7 bits of its hash.
_SLOT_SIZES, _CONTROL_BYTES = (1, 2, *range(4, 513, 4)), {0xFF, *range(0x81)}
_FRAME_STACK = 16 * 1024
_SMALLEST_FOREIGN_HEAP = 512 * 1024
_CHUNKS_CHECKED, _LARGE_CHUNK = 3, 32 * 1024


class Block(NamedTuple):
    """`size` can be used, and `cost` adds the allocator's header."""

    start: int
    size: int
    cost: int


# What `Heap.block_at` says of a pointer to no allocation, and of one whose extent is not known.
NO_BLOCK, UNKNOWN_BLOCK = Block(0, 0, 0), Block(0, -1, 0)


class Heap:
    """A view of the process's memory for one walk. Each page is read once."""

    def __init__(self) -> None:
        self.knows_malloc = sys.platform == "linux" and HAS_CHUNK_HEADERS
        self._pages: dict[int, Sequence[int]] = {}
        self._mappings = readable_mappings()
        self._starts = [mapping.start for mapping in self._mappings]
        self._is_library: dict[int, bool] = {}
        self._page_mappings: dict[int, Mapping | None] = {}
        self._page_heads: dict[int, int] = {}
        self._free_lists: dict[int, set[int]] = {}

    def word(self, address: int) -> int:
        """The aligned word at an address, or 0 if it cannot be read."""
        page = self._pages.get(address // _PAGE) or self._read_page(address // _PAGE)
        return page[address % _PAGE // WORD]

    def words(self, start: int, stop: int) -> list[int]:
        found: list[int] = []
        for number in range(start // _PAGE, (stop - 1) // _PAGE + 1):
            page, base = self._pages.get(number) or self._read_page(number), number * _PAGE
            found += page[max(start - base, 0) // WORD : (stop - base) // WORD]
        return found

    def _read_page(self, number: int) -> Sequence[int]:
        data = try_read(number * _PAGE, _PAGE)
        page = self._pages[number] = memoryview(data).cast("P") if data else _UNREADABLE
        return page

    def is_heap(self, address: int) -> bool:
        """Whether an allocator could have handed this address out."""
        mapping = self._mapping_at(address)
        return mapping is not None and not (mapping.is_file or mapping.is_stack)

    def is_allocated(self, address: int) -> bool:
        """`is_heap`, without the libraries' zeroed data, which is slower to tell apart."""
        return self.is_heap(address) and not self._in_library(address)

    def is_safe(self, address: int) -> bool:
        """Whether it is the heap or a library, and so no device or file that reading would wake."""
        mapping = self._mapping_at(address)
        return mapping is not None and (not mapping.is_file or self._in_library(mapping.start))

    def block_at(self, pointer: int, following: int = 0) -> Block:
        """The live block that a pointer could own. `following` is the word stored after it.

        An owner points at or near a block's start. Other pointers into a block are borrowed, or
        left over in memory that was never initialised.
        """
        mapping = self._mapping_at(pointer)
        if mapping is None or mapping.is_stack:
            return NO_BLOCK
        if mapping.is_file:
            return NO_BLOCK if self._in_library(mapping.start) else UNKNOWN_BLOCK
        block = self._pooled(pointer)
        if not block and self.knows_malloc:
            block = self._rust_table(pointer, following) or self._chunk_near(pointer)
        if block:
            return block
        is_small = mapping.stop - mapping.start < _SMALLEST_FOREIGN_HEAP
        if self.knows_malloc and (mapping.is_mallocs or is_small):
            return NO_BLOCK
        is_known = self._in_own_mapping(pointer, mapping) or self._in_library(pointer)
        return NO_BLOCK if is_known else UNKNOWN_BLOCK

    def is_pooled(self, address: int) -> bool:
        """Whether it came from Python's allocator of small objects."""
        return self._pooled(address) is not None

    def is_freed(self, block: Block) -> bool:
        """Whether it is in one of Python's pools, and listed there as free or never handed out."""
        if not self.is_pooled(block.start):
            return False
        pool = block.start - block.start % _POOL
        if pool not in self._free_lists:
            free = self._free_lists[pool] = set()
            at = self.word(pool + WORD)
            while pool < at < pool + _POOL and at not in free:
                free.add(at)
                at = self.word(at)
        first_unused = pool + self.word(pool + 5 * WORD) % (1 << 32)
        return block.start >= first_unused or block.start in self._free_lists[pool]

    def _mapping_at(self, address: int) -> Mapping | None:
        if (page := address // _PAGE) not in self._page_mappings:
            self._page_mappings[page] = self._find_mapping(address)
        return self._page_mappings[page]

    def _find_mapping(self, address: int) -> Mapping | None:
        if not self._mappings:  # the system does not list them
            is_unreadable = try_read(address, 1) is None
            is_nothing = is_unreadable and sys.platform != "win32"
            return None if is_nothing else Mapping(0, sys.maxsize, False, False, False)
        mapping = self._mappings[bisect.bisect(self._starts, address) - 1]
        return mapping if mapping.start <= address < mapping.stop else None

    def _in_library(self, address: int) -> bool:
        if (page := address // _PAGE) not in self._is_library:
            self._is_library[page] = library_at(address) is not None
        return self._is_library[page]

    def _pooled(self, pointer: int) -> Block | None:
        """Python's pools hold blocks of one size, which their header states in two ways."""
        pool = pointer - pointer % _POOL
        size = ((self.word(pool + 4 * WORD) >> 32) + 1) * _ALIGNMENT
        if size > _LARGEST_POOLED or self.word(pool + 5 * WORD) >> 32 != _POOL - size:
            return None
        start = pointer - (pointer - pool - _POOL_HEADER) % size
        return Block(start, size, size) if start >= pool + _POOL_HEADER else NO_BLOCK

    def _chunk_near(self, pointer: int) -> Block | None:
        nearest = pointer - pointer % _ALIGNMENT
        for start in range(nearest, nearest - _FARTHEST_OWNER - 1, -_ALIGNMENT):
            if block := self._chunk(start):
                # malloc's own lists point at the end of the chunk before.
                return block if pointer < block.start + block.size - WORD else NO_BLOCK
        return None

    def _rust_table(self, pointer: int, mask: int) -> Block | None:
        """Rust's hash tables point just past their slots, whose number is a power of two."""
        if not 0 < mask < 1 << 32 or mask & (mask + 1) or mask == 1 or self._chunk(pointer):
            return None
        if not set(self.word(pointer).to_bytes(WORD, sys.byteorder)) <= _CONTROL_BYTES:
            return None
        for slot in _SLOT_SIZES:
            length = -(-slot * (mask + 1) // _ALIGNMENT) * _ALIGNMENT
            block = self._chunk(pointer - length) if self.is_heap(pointer - length) else None
            if block and block.size > length + mask:
                return block
        return None

    def _in_own_mapping(self, pointer: int, mapping: Mapping) -> bool:
        """Whether it leads into a large chunk of malloc's, or into Python's stack of frames."""
        page = pointer - pointer % _PAGE
        if not self.knows_malloc:
            return False
        for start in range(page, max(page - _FARTHEST_MAPPED, mapping.start - 1), -_PAGE):
            if (size := self._page_heads.get(start)) is None:
                size = self._page_heads[start] = (try_words(start + WORD, 1) or [0])[0]
            if size == _FRAME_STACK and pointer < start + size:
                return True
            if size % _PAGE == _MAPPED and (block := self._chunk(start + 2 * WORD)):
                return pointer < block.start + block.size
        return False

    def _chunk(self, start: int) -> Block | None:
        """The chunk whose data starts here, if its header and the next ones make sense."""
        header = self.word(start - WORD)
        cost = header & ~_FLAGS
        if header & _MAPPED:
            lead = self.word(start - 2 * WORD)
            is_whole = cost and (start - 2 * WORD - lead) % _PAGE == (lead + cost) % _PAGE == 0
            fits = is_whole and self.is_heap(start + cost - 3 * WORD)
            return Block(start, cost - 2 * WORD, cost) if fits else None
        at = start
        for _ in range(_CHUNKS_CHECKED):
            size = self.word(at - WORD) & ~(_FLAGS & ~_MAPPED)
            if size < _SMALLEST_CHUNK or size % _ALIGNMENT:
                return None
            at += size
            if not self.is_heap(at - 3 * WORD):
                return None
            if (at - 2 * WORD) % _PAGE == 0 and at > start + cost:  # the top of the heap
                break
        if cost >= _LARGE_CHUNK and self._spans_a_class(start, start + cost):
            return None
        if self.word(start + cost - WORD) & _PREVIOUS_IN_USE:
            is_cached = self.word(start + WORD) == _freed_mark()
            return NO_BLOCK if is_cached else Block(start, cost - WORD, cost)
        return NO_BLOCK if self.word(start + cost - 2 * WORD) == cost else None

    def _spans_a_class(self, start: int, stop: int) -> bool:
        """Data can pass for a header that leads to a real one. No real chunk spans another."""
        beyond_its_own = start + _PAGE  # the chunk may itself be a class
        return bisect.bisect(self._classes, beyond_its_own) < bisect.bisect(self._classes, stop)

    @functools.cached_property
    def _classes(self) -> list[int]:
        """The addresses of those that have a chunk of their own. They lie all over the heap."""
        found = classes.family(object).items()
        return sorted(at for at, cls in found if classes.flags(cls) & classes.HEAP_TYPE)


@functools.cache
def _freed_mark() -> int:
    """The second word of a chunk that waits in malloc's cache, where it passes for one in use."""
    libc = ctypes.PyDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    chunk = libc.malloc(3 * WORD)
    ctypes.memset(chunk, 0, 3 * WORD)
    libc.free(ctypes.c_void_p(chunk))
    return (try_words(chunk + WORD, 1) or [0])[0] or -1
