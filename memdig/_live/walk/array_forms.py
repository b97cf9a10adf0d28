"""The shapes, dtypes and sizes of many ndarrays, read in one go."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._introspect import ndarrays
from ..kernels.codes import Ints, Nodes, Sizes
from ..kernels.vectors import run_lengths, run_starts
from .result import Walk


class ArrayForms:
    """Array `i` has the dtype `dtypes[which_dtype[i]]`, and `ndims[i]` of the `lengths`."""

    def __init__(self, walk: Walk, nodes: Nodes) -> None:
        addresses = walk.addresses(nodes)
        self.dtypes, self.which_dtype = dtypes_of(walk.objects, nodes, addresses)
        self.ndims, self.lengths = ndarrays.shapes(addresses)
        self.nbytes: Sizes = np.array([d.itemsize for d in self.dtypes], np.int64)[self.which_dtype]
        if len(self.lengths):
            shaped = self.ndims > 0
            starts = (self.ndims.cumsum() - self.ndims)[shaped]
            self.nbytes[shaped] *= np.multiply.reduceat(self.lengths, starts)


def dtypes_of(
    objects: Sequence[Any], nodes: Nodes, addresses: Sizes
) -> tuple[list[np.dtype[Any]], Ints]:
    """The different dtype objects of these arrays, in the order met, and which each array has."""
    pointers = ndarrays.dtype_addresses(addresses)
    # Neighbours mostly have the same dtype, so only the first of each run is looked at.
    starts = run_starts(pointers)
    numbers: dict[int, int] = {}
    dtypes: list[np.dtype[Any]] = []
    runs = []
    for pointer, node in zip(pointers[starts].tolist(), nodes[starts].tolist(), strict=True):
        if pointer not in numbers:
            numbers[pointer] = len(dtypes)
            dtypes.append(ndarrays.dtype_of(objects[node]))
        runs.append(numbers[pointer])
    return dtypes, np.array(runs, np.int32).repeat(run_lengths(starts, len(nodes)))
