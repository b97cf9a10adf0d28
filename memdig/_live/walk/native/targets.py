"""Tells what a pointer in native memory leads to: a block, a Python object, or nothing to count.

Python objects are recognised by their headers and only ever read, since a lookalike must not be
given a reference.
"""

import logging
import sys
import types
import weakref
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...._runtime.cpython import classes, instances
from ...._runtime.memory import OBJECT_HEADER, WORD, library_at
from .. import handles
from .heap import NO_BLOCK, UNKNOWN_BLOCK, Block, Heap
from .object_fields import (
    FLAGS,
    IS_TEXT_OR_NUMBER,
    Pointers,
    object_pointers,
    pointers_among,
    table_shape,
    table_words,
)

_LENGTHS = range(1024, 1 << 36)
_MOST_INLINE, _MOST_PADDING = 64 * 1024, 32

# Fields of a type object, which have not moved since Python 2.
_METHODS, _PROPERTIES = 29 * WORD, 31 * WORD
_IS_METACLASS = 1 << 31
_WIDELY_SHARED, _MOST_REFERENCES = 32, 1 << 32
_DEEPEST_METACLASS = 3
# Objects that lead into the program, or to something that they do not own.
_DEAD_ENDS = {
    *map(id, (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType)),
    *map(id, (types.FrameType, weakref.ReferenceType, logging.Logger)),
}


class Targets:
    def __init__(self, counted: Callable[[], set[int]]) -> None:
        """`counted` lists the addresses of the data that the walk has counted."""
        self.heap, self._counted = Heap(), counted
        self._is_type: dict[int, bool] = {id(type): True}

    def of_struct(self, native: type, address: int) -> Pointers:
        """The words of a held object's struct that resemble pointers."""
        heap, end = self.heap, address + classes.basic_size(native)
        words = [heap.word(address + offset) for offset in handles.field_offsets(native)]
        is_nanobind = handles.is_nanobind(native)
        if is_nanobind or handles.has_inline_storage(native):
            if (own := heap.block_at(address)).size > 0:
                end = own.start + own.size
                words = heap.words(address + OBJECT_HEADER, min(end, address + _MOST_INLINE))
            if is_nanobind:
                distance = np.uint64(heap.word(address + OBJECT_HEADER)).astype(np.int32)
                words.append(address + int(distance))
        return {
            at: following
            for at, following in pointers_among(words).items()
            if not address <= at <= end and not self._is_stray(native, at, following)
        }

    def _is_stray(self, native: type, pointer: int, following: int) -> bool:
        """A Rust library has one allocator, and its classes' tables of methods show which."""
        tables = (self.heap.word(id(native) + field) for field in (_METHODS, _PROPERTIES))
        return (
            self.heap.block_at(pointer, following) is UNKNOWN_BLOCK
            and not self.is_buffer(pointer, following)
            and any(self.heap.block_at(table).start == table != 0 for table in tables)
        )

    def is_buffer(self, pointer: int, following: int) -> bool:
        """For memory that is not malloc's: a length follows its pointer, and seldom a stale one."""
        return following in _LENGTHS or not (self.heap.knows_malloc and self.heap.is_heap(pointer))

    def at(self, pointer: int, following: int, *, with_objects: bool) -> tuple[Block, int]:
        """The block that a pointer may keep alive, and its class if it is a Python object."""
        block = self.heap.block_at(pointer, following)
        cls = self._type_in(block, pointer)
        if cls and block.size > 0 and self.heap.word(pointer):  # a live object
            is_wanted = with_objects or self._is_lone_data(pointer, cls)
            is_held = is_wanted and not self._is_programs(pointer, cls)
            return (block, cls) if is_held else (NO_BLOCK, 0)
        if following < 0:  # an object's own storage, whatever it resembles
            return block, 0
        if cls:  # a dead object, or one whose block is not known
            return NO_BLOCK, 0
        if block.size <= 0:
            return block, 0
        is_anothers = self._is_dict_table(block) or self._is_loaders(block)
        is_left_out = is_anothers or self.heap.is_freed(block) or self._is_counted(block)
        return (NO_BLOCK if is_left_out else block), 0

    def inside(self, block: Block, pointer: int, following: int, cls: int) -> Pointers:
        if cls:
            return object_pointers(self.heap, block, pointer, cls)
        start, end = block.start, block.start + block.size
        if following < 0:
            start, end = pointer, min(pointer + ~following * WORD, end)
        return pointers_among(self.heap.words(start, end))

    def type_at(self, address: int) -> int:
        """The address of the class of what resembles a Python object, or 0."""
        heap = self.heap
        if not heap.is_heap(address) or heap.word(address) > _MOST_REFERENCES:
            return 0
        cls = heap.word(address + WORD)
        return cls if self._is_class(cls) else 0

    def _type_in(self, block: Block, address: int) -> int:
        """`type_at`, but not for the remains of an object in a chunk that malloc has reused."""
        cls = self.type_at(address)
        if not cls or block.size <= 0 or self.heap.is_pooled(address):
            return cls
        start = address - instances.bytes_in_front(self.heap.word(cls + FLAGS))
        return cls if self.heap.word(address) and start == block.start else 0

    def _is_lone_data(self, address: int, cls: int) -> bool:
        """Such an object is in no cycle, so its holder need not show it to the collector."""
        is_data = cls == id(np.ndarray) or self.heap.word(cls + FLAGS) & IS_TEXT_OR_NUMBER
        return bool(is_data) and self.heap.word(address) == 1

    def _is_programs(self, address: int, cls: int) -> bool:
        """An array has a reference for each view. Anything else with many is some registry."""
        is_registry = self.heap.word(address) >= _WIDELY_SHARED and cls != id(np.ndarray)
        is_code = cls in _DEAD_ENDS or self._makes_classes(cls)
        return is_registry or is_code or (cls == id(dict) and address in self._globals)

    @cached_property
    def _globals(self) -> set[int]:
        modules = (m for m in list(sys.modules.values()) if classes.is_a(m, types.ModuleType))
        return {id(instances.instance_dict(module)) for module in modules}

    @cached_property
    def _counted_data(self) -> set[int]:
        return self._counted()

    def _is_counted(self, block: Block) -> bool:
        """Whether it is an array's data, or a Python object that a pointer leads into."""
        places = block.start, block.start + 2 * WORD, block.start + 4 * WORD
        return block.start in self._counted_data or any(
            self._type_in(block, place) for place in places[: block.size // 24]
        )

    def _is_dict_table(self, block: Block) -> bool:
        """Only its dict holds one. It starts with one reference, or none while it awaits reuse."""
        slots, index, kind = table_shape(self.heap, block.start)
        if not (3 <= slots <= index <= slots + 3 and kind <= 2) or self.heap.word(block.start) > 1:
            return False
        # A block of another size only starts with the remains of one.
        size = table_words(index, kind, entries=(2 << slots) // 3) * WORD
        return 0 <= block.size - size <= max(_MOST_PADDING, size // 32)

    def _is_loaders(self, block: Block) -> bool:
        """glibc's record of a library, which leads to all the others."""
        base, _, dynamic_section, _, _, itself = self.heap.words(
            block.start, block.start + 6 * WORD
        )
        return itself == block.start and library_at(dynamic_section) == base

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
        return bool(self.heap.word(cls + FLAGS) & _IS_METACLASS)
