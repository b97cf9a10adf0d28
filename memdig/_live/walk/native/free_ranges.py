"""In the sealed copy: lists the addresses that are free, to show which blocks were released."""

import ctypes
import re
from array import array
from itertools import pairwise

from ...._runtime.memory import WORD, word_at
from ..handles import HIGHEST_POINTER
from .sealed_copy import own_mappings

_LARGEST_FAST_CHUNK, _USUAL_FAST_CHUNK = 1, 128  # M_MXFAST, and its default
_CACHED_SIZES, _CACHED_OF_EACH = range(24, 1033, 16), 16
_BAIT_SIZE, _BAITS = 48_000, 5_000
# Fields of a chunk. The heads of an arena's lists are laid out as if they were chunks.
_SIZE, _NEXT, _PREVIOUS, _FLAGS = WORD, 2 * WORD, 3 * WORD, 7
# From an arena's first head, which is also where it keeps the top of its heap.
_HEADS, _NEXT_ARENA = range(0, 254 * WORD, 2 * WORD), 258 * WORD
_FARTHEST_FIRST_HEAD = 12 * WORD
_SPAN = re.compile(rb"^(\w+)-(\w+) r", re.MULTILINE)


class FreeRanges:
    """Make it before the releases. From then on malloc caches nothing that is freed."""

    def __init__(self) -> None:
        libc = ctypes.PyDLL(None)
        self._malloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", libc))
        self._free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("free", libc))
        self._set_option = libc.mallopt
        self._head = self._find_head()
        self._set_option(_LARGEST_FAST_CHUNK, 0)
        self._reserve = self._take(_CACHED_SIZES[:7])
        for chunk in self._take(_CACHED_SIZES):
            self._free(chunk)

    def _take(self, sizes: range) -> list[int]:
        return [self._malloc(size) for size in sizes for _ in range(_CACHED_OF_EACH)]

    def _find_head(self) -> int:
        """A chunk that is freed between two in use goes first in a list, and points to its head."""
        taken = array("q", bytes(_BAITS * WORD))  # ints that were kept would come between them
        for place in range(_BAITS):
            taken[place] = self._malloc(_BAIT_SIZE)
            gaps = taken[place] - taken[place - 1], taken[place - 1] - taken[place - 2]
            if gaps == (_BAIT_SIZE + 2 * WORD,) * 2:
                bait = taken[place - 1]
                field = ctypes.c_size_t.from_address(bait - 2 * WORD + _PREVIOUS)
                # The interpreter's own chunks must come from the cache, or they would go first.
                for chunk in self._take(_CACHED_SIZES[:7]):
                    self._free(chunk)
                self._free(bait)
                return field.value
        return 0

    def write(self, starts: memoryview, stops: memoryview) -> int:
        """Fill these in, and say how many ranges there are. It raises if they do not fit."""
        # The lists must stand still, so the interpreter gets its own few chunks from the cache.
        self._set_option(_LARGEST_FAST_CHUNK, _USUAL_FAST_CHUNK)
        for chunk in self._reserve:
            self._free(chunk)
        count, arena = 0, self._head
        while not count or arena != self._head:
            starts[count] = top = word_at(arena)
            stops[count] = top + (word_at(top + _SIZE) & ~_FLAGS)
            count += 1
            for offset in _HEADS:
                chunk = head = arena + offset
                while (chunk := word_at(chunk + _NEXT)) != head:
                    starts[count], stops[count] = chunk, chunk + (word_at(chunk + _SIZE) & ~_FLAGS)
                    count += 1
            arena = _first_head(word_at(arena + _NEXT_ARENA))
        for (_, start), (stop, _) in pairwise(mapped_spans()):
            if start < stop < HIGHEST_POINTER:
                starts[count], stops[count] = start, stop
                count += 1
        return count


def mapped_spans() -> list[tuple[int, int]]:
    """The start and stop of each mapping that can be read, in order."""
    return [(int(start, 16), int(stop, 16)) for start, stop in _SPAN.findall(own_mappings())]


def _first_head(arena: int) -> int:
    """Its place varies with glibc's version. The last list is empty, so it points to itself."""
    head = arena + _FARTHEST_FIRST_HEAD
    while word_at(head + _HEADS[-1] + _NEXT) != head + _HEADS[-1]:
        head -= WORD
    return head
