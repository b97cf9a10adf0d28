"""What the fields of an extension's struct point to. No pointer is followed any further."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from . import allocators
from .cpython import classes
from .linux import maps
from .memory import WORD, AddressSpace, Words, library_at, words_at

LOWEST, HIGHEST = 1 << 16, 1 << 48
# What an address is in: nothing that can be owned, memory of malloc's or Python's, a mapped file,
# or memory that is none of these as far as can be told from here.
NOTHING, ALLOCATED, FILE, UNEXPLAINED = range(4)

_MOST_FIELDS, _WORDS_AT_ONCE = 512, 1 << 16
_METHODS, _PROPERTIES = 64, 73  # slots of the stable ABI


def field_offsets(native: type) -> list[int]:
    """Where in the struct a pointer to native memory could be."""
    explained = {classes.dict_offset(native), classes.weakref_offset(native)}
    # A subclass of `dict` or `list` has had those fields measured.
    measured = next(
        base
        for base in classes.layout_bases(native)
        if classes.library(base) == "builtins" and classes.is_standard(base)
    )
    offsets = range(classes.basic_size(measured), classes.basic_size(native) - WORD + 1, WORD)
    return [offset for offset in offsets[:_MOST_FIELDS] if offset not in explained]


def in_fields(native: type, addresses: Words, sizes: Words) -> tuple[Words, Words]:
    """For held objects of these sizes: which of them has each outward pointer, and its target."""
    offsets = np.array(field_offsets(native), np.int64)
    places, targets = [addresses[:0]], [addresses[:0]]
    for first in range(0, len(addresses), step := _WORDS_AT_ONCE // max(len(offsets), 1)):
        starts = addresses[first : first + step, None]
        words = words_at(starts + offsets)
        is_outside = (words < starts) | (words > starts + sizes[first : first + step, None])
        is_pointer = is_outside & (words >= LOWEST) & (words < HIGHEST)
        places.append(first + is_pointer.nonzero()[0])
        targets.append(words[is_pointer] & -WORD)  # the low bits may be tags
    return np.concatenate(places), np.concatenate(targets)


def allocated_table(native: type) -> int | None:
    """The address of a class's table of methods, if its library allocated that, as Rust's do."""
    tables = (classes.slot(native, slot) for slot in (_METHODS, _PROPERTIES))
    return next((table for table in tables if table and library_at(table) is None), None)


class Targets:
    """Tells what addresses are in. The mappings are read once, on first use."""

    def __init__(self) -> None:
        self._listing: list[bytes] | None = None
        self._space = AddressSpace()

    def kinds(self, addresses: Words) -> NDArray[np.int64]:
        pages, which = np.unique(addresses & -4096, return_inverse=True)
        if len(pages) and self._listing is None:
            self._listing = []
            with suppress(OSError):
                self._listing = maps.lines()
        kinds, region, done = np.zeros(len(pages), np.int64), None, 0
        while done < len(pages):
            page, stop = int(pages[done]), done + 1
            if not self._listing:
                is_nothing = self._space.kind_at(page) == "nothing" or library_at(page)
                kinds[done] = NOTHING if is_nothing else UNEXPLAINED
            elif region := maps.find(self._listing, page):
                stop = int(pages.searchsorted(region.stop))
                kinds[done:stop] = _kinds_in(region, pages[done:stop])
            done = stop
        return kinds[which]


def _kinds_in(region: maps.Region, pages: Words) -> Words | int:
    first = int(pages[0])
    if region.name == "[heap]" or allocators.is_thread_heap(first & -allocators.THREAD_HEAP):
        return ALLOCATED
    if region.name in ("[stack]", "[vdso]", "[vvar]"):
        return NOTHING
    if region.file:
        is_device = region.name.startswith("/dev/") and not region.is_shared_memory
        return NOTHING if library_at(first) else UNEXPLAINED if is_device else FILE
    kinds = np.where(allocators.pool_blocks(pages) > 0, ALLOCATED, UNEXPLAINED)
    # A library's zeroed data comes first in its region, and asking for one takes long.
    for place in range(len(pages)):
        if kinds[place] == ALLOCATED or not library_at(int(pages[place])):
            break
        kinds[place] = NOTHING
    return kinds
