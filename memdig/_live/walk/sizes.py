"""Corrects what `__sizeof__` says: it leaves out attribute storage, rounding and spare room."""

import datetime
import sys
from collections.abc import Callable

import numpy as np

from ..._runtime import allocators, ndarrays, probes
from ..._runtime.cpython import classes, fields, instances
from ..._runtime.memory import WORD
from ..kernels.codes import Mask, Nodes, Sizes, SplitDict
from ..kernels.vectors import CHUNK, NO_NODES, chunked, where
from .result import Doubt
from .state import WalkState

_SMALLEST_INT = int.__basicsize__ + WORD
# The interpreter has one of each small int, for good.
_CACHED_INTS = np.array([id(n) for n in range(-5, 2048) if n is int(str(n))], np.int64)
# Rounding adds a few kB at most to fewer arrays, which therefore agree with `sys.getsizeof`.
_MANY_ARRAYS = 100
_MANY_BYTES, _SAMPLED, _POOLS_SAMPLED = 256, 4096, 32
_SMALL_BLOCK = 4096

_Finder = Callable[[Sizes, Sizes], Sizes]
_FEW_TYPES = 16


def correct_sizes(state: WalkState, sizes: Sizes, types: Nodes, to_look_at: Mask | None) -> None:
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
                sizes[nodes[fields.lack_zones(state.addresses(nodes))]] -= WORD
    if (number := number_of(np.str_)) >= 0:
        for nodes in _in_chunks(where(types == number)):
            sizes[nodes] += ndarrays.wide_copy_bytes(state.addresses(nodes))


def doubts_about_all(state: WalkState) -> list[Doubt]:
    """What this Python keeps from memdig. No closer look at any one node can settle these."""
    failed = probes.failures.copy().items()
    reasons = [reason for reason, bears_on in failed if state.type_table.numbers_of(*bears_on)]
    return [Doubt(0, "unmeasured", why) for why in reasons + state.planner.program.undecided]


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
    if len(sample) * stride > _MANY_BYTES and is_common(allocators.spare_in_pools, few):
        add(allocators.spare_in_pools, where(types == number))
    if is_many and stride > 1 and not is_common(allocators.spare_after_malloc, sample):
        add(allocators.spare_after_malloc, where((types == number) & (sizes > _SMALL_BLOCK)))
    else:
        add(allocators.spare_after_malloc, where(types == number))


def round_arrays(state: WalkState, sizes: Sizes, arrays: Nodes, owns_data: Mask) -> None:
    """An ndarray is three blocks: the object, its shape and strides, and its data."""
    if len(arrays) < _MANY_ARRAYS:
        return
    own = classes.basic_size(np.ndarray)
    for start in range(0, len(arrays), CHUNK):
        nodes = arrays[start : start + CHUNK]
        shape = 2 * WORD * ndarrays.dimensions(state.addresses(nodes))
        data = sizes[nodes] - own - shape
        slack = allocators.malloc_slack(shape) * (shape > 0) + allocators.object_slack(own)
        slack += allocators.malloc_slack(data) * owns_data[start : start + CHUNK]
        sizes[nodes] += slack * (data < _SMALL_BLOCK)


def _in_chunks(nodes: Nodes) -> list[Nodes]:
    return [nodes[start : start + CHUNK] for start in range(0, len(nodes), CHUNK)]


def charge_attributes(state: WalkState, sizes: Sizes, types: Nodes) -> tuple[Nodes, Nodes]:
    """Correct `sizes`. Return the instances whose dicts are nodes, and those dicts."""
    type_table = state.type_table
    numbers = [number for number, facts in enumerate(type_table.facts) if facts.has_dict]
    owners, dicts = [NO_NODES], [NO_NODES]
    for number, all_nodes in zip(numbers, nodes_by_type(types, numbers), strict=True):
        cls = type_table.classes[number]
        for start in range(0, len(all_nodes), CHUNK):
            nodes = all_nodes[start : start + CHUNK]
            pointers, has_values = instances.attribute_storage(cls, state.addresses(nodes))
            if pointers.any():
                at = where(pointers)
                found = state.find(pointers[at])
                has_values[at] |= _charge_dicts(state, sizes, types, nodes[at], found)
                owners.append(nodes[at[found >= 0]])
                dicts.append(found[found >= 0])
            sizes.put(nodes, sizes.take(nodes) + has_values * instances.values_bytes(cls))
    return np.concatenate(owners), np.concatenate(dicts)


def _charge_dicts(
    state: WalkState, sizes: Sizes, types: Nodes, owners: Nodes, dicts: Nodes
) -> Mask:
    """Size the instances' dicts, and say which only wrap an array of values."""
    split: Mask = (dicts >= 0) & (types[dicts] == state.type_table.number_of(SplitDict))
    sizes[dicts[split]] = instances.EMPTY_DICT_BYTES
    # The walk passes some dicts by: an adapter lists the attributes, or the collector does.
    for at in where(dicts < 0).tolist():
        wrapper = instances.instance_dict(state.objects[owners[at]])
        if type(wrapper) is dict:
            split[at] = instances.is_split(wrapper)
            sizes[owners[at]] += instances.EMPTY_DICT_BYTES if split[at] else sys.getsizeof(wrapper)
    return split


def nodes_by_type(types: Nodes, numbers: list[int]) -> list[Nodes]:
    if len(numbers) <= _FEW_TYPES:
        return [where(types == number) for number in numbers]
    is_wanted = np.zeros(max(*numbers, int(types.max())) + 1, bool)
    is_wanted[numbers] = True
    order = where(chunked(is_wanted.take, types))
    order = order[types[order].argsort(kind="stable")]
    ordered = types[order]
    bounds = zip(ordered.searchsorted(numbers), ordered.searchsorted(numbers, "right"), strict=True)
    return [order[start:stop] for start, stop in bounds]
