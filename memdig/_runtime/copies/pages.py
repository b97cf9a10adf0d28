"""In the sealed copy: what its own memory holds, and which pages have been written or freed.

It reads wherever the mappings say that it can. The copy has one thread, so they cannot change.
"""

import ctypes
import mmap
import os
from collections.abc import Iterator
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from .. import allocators, memory
from ..cpython import classes, instances
from ..linux import maps
from ..memory import OBJECT_HEADER, WORD, Words, words_at
from . import seal, sealed

PAGE, MOST_REFERENCES = mmap.PAGESIZE, 1 << 29

_PRESENT, _EXCLUSIVE = 63, 56  # bits of a page's entry in the pagemap
_PAGES_AT_ONCE, _PAGES_SCANNED_AT_ONCE = 1 << 16, 24
_POOL, _POOL_HEADER = 1 << 14, 6 * WORD
_LARGEST_HEAP = 1 << 36  # a larger mapping is only reserved, and would take long to list


class Pages:
    """The copy's memory as it is now."""

    def __init__(self) -> None:
        self._listing = sealed.own_mappings().splitlines()
        # Most lines are of libraries' code and constants, and parsing them all takes long.
        regions = [maps.parse(line) for line in self._listing if b" rw" in line]
        writable = [region for region in regions if region.permissions[1::2] == "wp"]
        self._starts, self._stops = np.array([r[:2] for r in writable], np.int64).T.copy()
        self._metaclasses: Words | None = None
        self._heaps = [r for r in writable if not r.file and r.stop - r.start < _LARGEST_HEAP]

    def file_bytes_since(self, earlier: "Pages") -> int:
        """How much less is mapped of files."""
        now, then = set(self._listing), set(earlier._listing)
        gone, new = (list(map(maps.parse, lines)) for lines in (then - now, now - then))
        return sum(r.stop - r.start for r in gone if r.file) - sum(
            r.stop - r.start for r in new if r.file
        )

    def has(self, addresses: Words, size: int = 2 * WORD) -> NDArray[np.bool_]:
        """Whether there is ordinary memory of this size at each address."""
        places = self._starts.searchsorted(addresses, "right") - 1
        return (places >= 0) & (addresses <= self._stops[places] - size)  # type: ignore[no-any-return]

    def words(self, addresses: Words) -> Words:
        """The word at each aligned address, or -1 where there is no memory."""
        found, is_there = np.full(addresses.shape, -1, np.int64), self.has(addresses, WORD)
        found[is_there] = words_at(addresses[is_there])
        return found

    def serve_reads(self) -> None:
        """Let a walk read memory and mappings, though the seal allows it no pipe and no file."""
        memory.direct_reader, maps.own_listing = self._read, sealed.own_mappings

    def _read(self, address: int, size: int) -> bytes | None:
        region = maps.find(self._listing, address)
        is_there = region and region.permissions[::3] == "rp" and address + size <= region.stop
        return ctypes.string_at(address, size) if is_there else None

    def are_objects(self, addresses: Words) -> NDArray[np.bool_]:
        """Whether each looks like a live Python object: a count, and then a class's address."""
        found = self.has(addresses)
        found[found] = self._have_headers(addresses[found])
        return found

    def written_objects(self) -> Words:
        """What look like live objects, in the pages that are no longer shared with the parent."""
        pages, found = np.concatenate(list(self._heap_pages(_EXCLUSIVE))), []
        for first in range(0, len(pages), _PAGES_SCANNED_AT_ONCE):
            some = pages[first : first + _PAGES_SCANNED_AT_ONCE]
            text = b"".join(map(ctypes.string_at, some.tolist(), repeat(PAGE)))
            counts, types = np.frombuffer(text, np.int64).reshape(-1, 2).T
            at = np.flatnonzero(_is_count(counts) & (types >= self._starts[0]))
            at = at[self._are_classes(types[at])] * OBJECT_HEADER
            found.append(some[at // PAGE] + at % PAGE)
        return np.concatenate([pages[:0], *found])

    def _have_headers(self, addresses: Words) -> NDArray[np.bool_]:
        return _is_count(words_at(addresses)) & self._are_classes(words_at(addresses + WORD))

    def _are_classes(self, addresses: Words) -> NDArray[np.bool_]:
        if self._metaclasses is None:
            self._metaclasses = np.array(sorted(classes.family(type)))
        types = self.words(np.where(addresses % WORD, 0, addresses) + WORD)
        places = self._metaclasses.searchsorted(types).clip(max=len(self._metaclasses) - 1)
        return self._metaclasses[places] == types  # type: ignore[no-any-return]

    def in_mapped_chunks(self, addresses: Words) -> NDArray[np.bool_]:
        """Whether each is in a large block of malloc's, which has a mapping to itself."""
        found = np.zeros(len(addresses), bool)
        for pages in self._heap_pages(_PRESENT) if len(addresses) else ():
            sizes = allocators.mapped_chunk_bytes(words_at(pages), words_at(pages + WORD))
            is_chunk = (sizes > 0) & self.has(pages + sizes - WORD, WORD)
            for start, size in zip(pages[is_chunk], sizes[is_chunk], strict=True):
                found |= (addresses >= start) & (addresses < start + size)
        return found

    def touch(self, addresses: Words) -> None:
        """Bring in the page at each address, so that `are_freed` can tell when it has gone."""
        for address in addresses[self.has(addresses)].tolist():
            ctypes.memmove(address, ctypes.string_at(address, 1), 1)

    def are_freed(self, addresses: Words) -> NDArray[np.bool_]:
        """For touched addresses that are at least a page inside their blocks."""
        if len(addresses):
            ctypes.pythonapi.malloc_trim(ctypes.c_size_t(0))
        entries = [_entries(address // PAGE, 1) for address in addresses.tolist()]
        return np.array([len(e) == 1 and not e[0] >> _PRESENT & 1 for e in entries], bool)

    def _heap_pages(self, bit: int) -> Iterator[Words]:
        for heap in self._heaps:
            for first in range(heap.start // PAGE, heap.stop // PAGE, _PAGES_AT_ONCE):
                entries = _entries(first, min(_PAGES_AT_ONCE, heap.stop // PAGE - first))
                yield (first + np.flatnonzero(entries >> bit & 1)) * PAGE


def objects_at(addresses: Words) -> list[object]:
    """The object at each address, or None for a class and for data that only looks like an object.

    A real one fills the start of a block. Call `serve_reads` first.
    """
    known: dict[int, type] = {id(cls): cls for cls in (str, int, float)}
    found = []
    metaclasses, types = classes.family(type), words_at(addresses + WORD).tolist()
    if not set(types) <= {*known, *metaclasses}:
        known = classes.family(object)
    [shift] = _offsets_in_blocks(np.array([id(probe := bytes(100))]))[0]  # a debug header's
    del probe
    fronts = [instances.bytes_in_front(classes.flags(known.get(at, object))) for at in types]
    starts = addresses - np.array(fronts, np.int64)
    for address, start, at, offset, size in zip(
        addresses.tolist(), starts.tolist(), types, *_offsets_in_blocks(starts), strict=True
    ):
        if not size:
            offset, size = shift, (allocators.allocated_size(int(start - shift)) or 0) + WORD
        # A string's struct is longer than what most strings have of it.
        least = OBJECT_HEADER if at == id(str) else classes.basic_size(known.get(at, object))
        is_real = at in known and offset == shift and size >= address - start + least
        found.append(
            ctypes.cast(address, ctypes.py_object).value
            if is_real and at not in metaclasses
            else None
        )
    return found


def _offsets_in_blocks(addresses: Words) -> tuple[Words, Words]:
    """For addresses in Python's pools: how far each is into its block, and the block's size."""
    sizes = allocators.pool_blocks(addresses)
    return (addresses % _POOL - _POOL_HEADER) % sizes.clip(1), sizes


def _is_count(words: Words) -> NDArray[np.bool_]:
    return (words > 0) & (words < MOST_REFERENCES)


def _entries(first_page: int, count: int) -> Words:
    return np.frombuffer(os.pread(seal.PAGES_FILE, count * WORD, first_page * WORD), np.int64)
