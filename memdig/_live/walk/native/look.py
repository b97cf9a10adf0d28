"""A bounded look behind a handle: it follows whatever resembles a pointer, and only reads.

It overcounts what is shared, so it cannot size a large handle. But when it runs out of pointers
early, it has shown that the handle is small.
"""

import logging
import sys
import types
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice, zip_longest

import numpy as np

from ...._introspect import classes, instances
from ...._introspect.memory import OBJECT_HEADER, WORD
from ...kernels.codes import Nodes, Sizes
from .. import handles
from ..handles import HIGHEST_POINTER, LOWEST_POINTER
from .heap import NO_BLOCK, UNKNOWN_BLOCK, Block, Heap

# Addresses, each with the word that is stored after it.
Pointers = dict[int, int]
# In place of that word. Any other pointer to a dict's table is a stale one.
_IN_A_DICT = -1

LITTLE = 256 * 1024
# Memory is reused without being cleared, so a pointer further away than this may be a stale one.
TRUSTED_DEPTH = 2
_SHORTEST, _LONGEST = 1024, 1 << 36
_MOST_BLOCKS = 3_000
# Once a walk's looks have taken in this many blocks, each further one gets only a few.
_MOST_BLOCKS_IN_ALL, FEW_BLOCKS = 20_000, 100
_COST_OF_A_LOOK, _ALIGNMENT = 5, 16

# Fields of a type object, which have not moved since Python 2.
_BASIC_SIZE, _ITEM_SIZE, _FLAGS = 4 * WORD, 5 * WORD, 21 * WORD
_IS_DICT, _IS_METACLASS = 1 << 29, 1 << 31
_IS_TEXT_OR_NUMBER = 1 << 24 | 1 << 27 | 1 << 28  # int, bytes and str
_WIDELY_SHARED, _MOST_REFERENCES = 32, 1 << 32
_DEEPEST_METACLASS = 3
# Objects that lead into the program, or to something that they do not own.
_DEAD_ENDS = frozenset(
    map(
        id,
        (
            *(types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType),
            *(types.FrameType, weakref.ReferenceType, logging.Logger),
        ),
    )
)


@dataclass(frozen=True)
class Sight:
    """What one look saw. `found` has the cost of each block, by its address."""

    found: dict[int, int]
    # How many of them are one pointer away, two away, and so on.
    levels: list[int]
    # It stopped at this address in an unknown allocator's memory, or at the end of its allowance.
    unknown: int = 0
    gave_up: bool = False

    @cached_property
    def size(self) -> int:
        return sum(self.found.values())

    @property
    def nearest(self) -> list[int]:
        """The blocks that the handle itself points to."""
        return list(islice(self.found, self.levels[0] if self.levels else 0))

    @property
    def is_little(self) -> bool:
        return not (self.unknown or self.gave_up)


class Looker:
    """The looks of one walk. What one has found to be little, the others do not count again."""

    def __init__(self, find: Callable[[Sizes], Nodes], counted: Callable[[], set[int]]) -> None:
        self._find, self._counted = find, counted
        self._settled: set[int] = set()
        self._blocks_left = _MOST_BLOCKS_IN_ALL
        self._is_type: dict[int, bool] = {id(type): True}

    @cached_property
    def heap(self) -> Heap:
        return Heap()

    @property
    def is_spent(self) -> bool:
        return self._blocks_left <= 0

    def pointers_of(self, native: type, address: int) -> Pointers:
        """The words of a held object's struct that resemble pointers."""
        heap, end = self.heap, address + classes.basic_size(native)
        words = [heap.word(address + offset) for offset in handles.field_offsets(native)]
        is_nanobind = handles.is_nanobind(native)
        if is_nanobind or handles.has_inline_storage(native):
            if (own := heap.block_at(address)).size > 0:
                end = own.start + own.size
                words = heap.words(address + OBJECT_HEADER, min(end, address + LITTLE))
            if is_nanobind:
                distance = np.uint64(heap.word(address + OBJECT_HEADER)).astype(np.int32)
                words.append(address + int(distance))
        return {at: after for at, after in _pointers(words).items() if not address <= at <= end}

    def look(
        self, pointers: Pointers, *, with_objects: bool, most_blocks: int = _MOST_BLOCKS
    ) -> Sight:
        """`with_objects` also looks into Python objects that the walk did not reach."""
        allowance = max(min(most_blocks, self._blocks_left), FEW_BLOCKS)
        sight = self._search(pointers, with_objects, allowance)
        self._blocks_left -= len(sight.found) + _COST_OF_A_LOOK
        if sight.is_little:
            self._settled.update(sight.found)
        return sight

    def is_borrowed(self, pointers: Pointers) -> bool:
        """Whether one leads into the middle of some block on the heap."""
        return any(
            self.heap.block_at(at, following) is NO_BLOCK
            and self.heap.is_allocated(at)
            and not self._type_at(at)
            for at, following in pointers.items()
        )

    def glance(self, pointers: Pointers) -> Sight:
        """Only the blocks that start at these very addresses, and are no Python objects."""
        blocks = {at: self._target(at, 0, with_objects=False)[0] for at in pointers}
        starts = {at for at, block in blocks.items() if block.start == at} - self._settled
        self._settled |= starts
        self._blocks_left -= _COST_OF_A_LOOK
        return Sight({at: blocks[at].size & -_ALIGNMENT for at in starts}, [len(starts)])

    def _search(self, pointers: Pointers, with_objects: bool, allowance: int) -> Sight:
        found: dict[int, int] = {}
        met: set[int] = set()
        size, levels = 0, []
        while fresh := [at for at in pointers if at not in met]:
            met.update(fresh)
            levels.append(0)
            further: Pointers = {}
            for pointer in compress(fresh, self._find(np.array(fresh, np.int64)) < 0):
                block, cls = self._target(pointer, pointers[pointer], with_objects)
                is_near = len(levels) <= TRUSTED_DEPTH
                if block is UNKNOWN_BLOCK and (is_near or _is_extent(pointer, pointers[pointer])):
                    return Sight(found, levels, unknown=pointer)
                if block.size <= 0 or block.start in found or block.start in self._settled:
                    continue
                found[block.start] = block.cost
                size += block.cost
                levels[-1] += 1
                if size > LITTLE or len(found) > allowance:
                    return Sight(found, levels, gave_up=True)
                is_dict = cls and self.heap.word(cls + _FLAGS) & _IS_DICT
                inside = _pointers(self._inside(block, pointer, cls))
                further |= dict.fromkeys(inside, _IN_A_DICT) if is_dict else inside
            pointers = further
        return Sight(found, levels)

    def _target(self, pointer: int, following: int, with_objects: bool) -> tuple[Block, int]:
        """The block that a pointer may keep alive, and its class if it is a Python object."""
        if cls := self._type_at(pointer):
            if not with_objects or self._is_programs(pointer, cls):
                return NO_BLOCK, 0
            block = self.heap.block_at(pointer)
            return (block, cls) if block.size > 0 else (NO_BLOCK, 0)
        block = self.heap.block_at(pointer, following)
        if block.size <= 0 or following == _IN_A_DICT:
            return block, 0
        return (NO_BLOCK if self._is_counted(block) or self._is_dict_table(block) else block), 0

    @cached_property
    def _counted_data(self) -> set[int]:
        return self._counted()

    @cached_property
    def _globals(self) -> set[int]:
        modules = (m for m in list(sys.modules.values()) if classes.is_a(m, types.ModuleType))
        return {id(instances.instance_dict(module)) for module in modules}

    def _is_counted(self, block: Block) -> bool:
        """Whether it is an array's data, or a Python object that a pointer leads into."""
        places = block.start, block.start + 2 * WORD, block.start + 4 * WORD
        return block.start in self._counted_data or any(
            map(self._type_at, places[: block.size // 24])
        )

    def _is_dict_table(self, block: Block) -> bool:
        """It starts with one reference, and the logarithms of its slots and its index's bytes."""
        slots, index, kind = self.heap.word(block.start + WORD).to_bytes(WORD, sys.byteorder)[:3]
        is_like = 3 <= slots <= index <= slots + 3 and kind <= 2 and 1 << index < block.size
        return is_like and self.heap.word(block.start) == 1

    def _inside(self, block: Block, pointer: int, cls: int) -> list[int]:
        heap, end = self.heap, block.start + block.size
        if not cls:
            return heap.words(block.start, end)
        flags = heap.word(cls + _FLAGS)
        if flags & _IS_TEXT_OR_NUMBER:
            return []
        if not heap.word(cls + _ITEM_SIZE):
            end = min(end, pointer + heap.word(cls + _BASIC_SIZE))
        words = heap.words(pointer + OBJECT_HEADER, end)
        if flags & classes.MANAGED_DICT and instances.LAYOUT_KNOWN:
            words += [word + (word & 1) for word in heap.words(block.start, block.start + 2 * WORD)]
        return words

    def _type_at(self, address: int) -> int:
        """The address of the class of what resembles a Python object, or 0."""
        heap = self.heap
        if not heap.is_heap(address) or heap.word(address) > _MOST_REFERENCES:
            return 0
        cls = heap.word(address + WORD)
        return cls if self._is_class(cls) else 0

    def _is_class(self, address: int) -> bool:
        """A class's class is a metaclass, and a few such steps end at `type`."""
        if address not in self._is_type:
            cls = address
            for _ in range(_DEEPEST_METACLASS):
                cls = self.heap.word(cls + WORD) if self._is_readable(cls) else 0
                if not (self._is_readable(cls) and self._makes_classes(cls)):
                    break
            self._is_type[address] = cls == id(type)
        return self._is_type[address]

    def _is_readable(self, address: int) -> bool:
        return not address % WORD and self.heap.is_safe(address)

    def _makes_classes(self, cls: int) -> bool:
        return bool(self.heap.word(cls + _FLAGS) & _IS_METACLASS)

    def _is_programs(self, address: int, cls: int) -> bool:
        """An array has a reference for each view. Anything else with many is some registry."""
        is_registry = self.heap.word(address) >= _WIDELY_SHARED and cls != id(np.ndarray)
        return (
            is_registry or cls in _DEAD_ENDS or self._makes_classes(cls) or address in self._globals
        )


def _is_extent(pointer: int, following: int) -> bool:
    """Whether a length or an end follows, as it does a buffer's pointer and seldom a stale one."""
    return any(_SHORTEST <= length < _LONGEST for length in (following, following - pointer))


def _pointers(words: list[int]) -> Pointers:
    return {
        word: following
        for word, following in zip_longest(words, words[1:], fillvalue=0)
        if LOWEST_POINTER <= word < HIGHEST_POINTER and not word % WORD
    }
