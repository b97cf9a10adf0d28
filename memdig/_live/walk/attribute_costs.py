"""Charges instances for their attribute storage, which `sys.getsizeof` leaves out."""

import sys

import numpy as np

from ..._introspect import instances
from ..kernels.codes import Mask, Nodes, Sizes, SplitDict
from ..kernels.vectors import CHUNK, NO_NODES, chunked, where
from .state import WalkState

_FEW_TYPES = 16


def charge(state: WalkState, sizes: Sizes, types: Nodes) -> tuple[Nodes, Nodes]:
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
