"""Corrects the sizes of objects that were allocated more, or less, than `__sizeof__` says."""

import datetime
from collections.abc import Callable

import numpy as np

from ..._introspect import allocator, classes, ndarrays
from ..._introspect.memory import OBJECT_HEADER, WORD, bytes_at, words_at
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import CHUNK, where
from .state import WalkState

_SMALLEST_INT = int.__basicsize__ + WORD
# The interpreter has one of each small int, for good.
_CACHED_INTS = np.array([id(n) for n in range(-5, 2048) if n is int(str(n))], np.int64)
_HAS_TZINFO = OBJECT_HEADER + WORD
# Rounding adds a few kB at most to fewer arrays, which therefore agree with `sys.getsizeof`.
_MANY_ARRAYS = 100
_MANY_BYTES, _SAMPLED, _POOLS_SAMPLED = 256, 4096, 32
_SMALL_BLOCK = 4096

_Finder = Callable[[Sizes, Sizes], Sizes]


def correct(state: WalkState, sizes: Sizes, types: Nodes, to_look_at: Mask | None) -> None:
    number_of = state.type_table.number_of
    if (number := number_of(int)) >= 0:
        np.maximum(sizes, _SMALLEST_INT, out=sizes, where=types == number)
        cached = state.find(_CACHED_INTS)
        sizes[cached[cached > 0]] = 0
    if (number := number_of(bytes)) >= 0:
        _add_spare_room(state, sizes, types if to_look_at is None else types * to_look_at, number)
    for cls in (datetime.datetime, datetime.time):
        if (number := number_of(cls)) >= 0:
            for nodes in _in_chunks(where(types == number)):
                is_naive = bytes_at(state.addresses(nodes) + _HAS_TZINFO) == 0
                sizes[nodes[is_naive]] -= WORD
    if (number := number_of(np.str_)) >= 0:
        _add_wide_copies(state, sizes, where(types == number))


def _add_wide_copies(state: WalkState, sizes: Sizes, strings: Nodes) -> None:
    """Once pickled or put in a buffer, an `np.str_` also has its text at 4 bytes a character."""
    for nodes in _in_chunks(strings):
        addresses = state.addresses(nodes)
        has_copy = words_at(addresses + classes.basic_size(str)) != 0
        sizes[nodes] += has_copy * 4 * words_at(addresses + OBJECT_HEADER)


def _add_spare_room(state: WalkState, sizes: Sizes, types: Nodes, number: int) -> None:
    """A serialiser can allocate a large `bytes` object, and then only lower its length."""

    def is_common(find: _Finder, some: Nodes) -> bool:
        return bool(find(state.addresses(some), sizes[some]).sum() * 50 > sizes[some].sum())

    def add(find: _Finder, chosen: Nodes) -> None:
        for some in _in_chunks(chosen):
            sizes[some] += find(state.addresses(some), sizes[some])

    # Nearly all have none, so where there are many small ones, a sample is looked at first.
    stride = len(types) // _SAMPLED | 1
    sample = where(types[::stride] == number) * np.int32(stride)
    is_many = len(sample) > _MANY_BYTES
    few = sample[:: len(sample) // _POOLS_SAMPLED | 1].copy()
    if len(sample) * stride > _MANY_BYTES and is_common(allocator.spare_in_pools, few):
        add(allocator.spare_in_pools, where(types == number))
    if is_many and stride > 1 and not is_common(allocator.spare_after_malloc, sample):
        add(allocator.spare_after_malloc, where((types == number) & (sizes > _SMALL_BLOCK)))
    else:
        add(allocator.spare_after_malloc, where(types == number))


def round_arrays(state: WalkState, sizes: Sizes, arrays: Nodes, owns_data: Mask) -> None:
    """An ndarray is three blocks: the object, its shape and strides, and its data."""
    if len(arrays) < _MANY_ARRAYS:
        return
    own = classes.basic_size(np.ndarray)
    for start in range(0, len(arrays), CHUNK):
        nodes = arrays[start : start + CHUNK]
        shape = 2 * WORD * ndarrays.dimensions(state.addresses(nodes))
        data = sizes[nodes] - own - shape
        slack = allocator.malloc_slack(shape) * (shape > 0) + allocator.object_slack(own)
        slack += allocator.malloc_slack(data) * owns_data[start : start + CHUNK]
        sizes[nodes] += slack * (data < _SMALL_BLOCK)


def _in_chunks(nodes: Nodes) -> list[Nodes]:
    return [nodes[start : start + CHUNK] for start in range(0, len(nodes), CHUNK)]
