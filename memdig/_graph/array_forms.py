"""The shapes, dtypes and sizes of many ndarrays, read in one go."""

from typing import Any

import numpy as np

from .._introspect import ndarrays
from .codes import Ints, Nodes, Sizes
from .survey import Survey
from .vectors import distinct


class ArrayForms:
    """Array `i` has the dtype `dtypes[which_dtype[i]]`, and `ndims[i]` of the `lengths`."""

    def __init__(self, survey: Survey, nodes: Nodes) -> None:
        addresses = survey.addresses(nodes)
        self.dtypes, self.which_dtype = dtypes_of(survey, nodes, addresses)
        self.ndims, self.lengths = ndarrays.shapes(addresses)
        self.nbytes: Sizes = np.array([d.itemsize for d in self.dtypes], np.int64)[self.which_dtype]
        if len(self.lengths):
            shaped = self.ndims > 0
            starts = (self.ndims.cumsum() - self.ndims)[shaped]
            self.nbytes[shaped] *= np.multiply.reduceat(self.lengths, starts)


def dtypes_of(survey: Survey, nodes: Nodes, addresses: Sizes) -> tuple[list[np.dtype[Any]], Ints]:
    """The different dtype objects of these arrays, in the order met, and which each array has."""
    pointers = ndarrays.dtype_addresses(addresses)
    if len(nodes) and (pointers == pointers[0]).all():
        return [ndarrays.dtype_of(survey.objects[nodes[0]])], np.zeros(len(nodes), np.intp)
    unique = distinct(pointers)
    which = unique.searchsorted(pointers)
    firsts = np.empty(len(unique), np.int32)
    firsts[which[::-1]] = np.arange(len(nodes))[::-1]
    order = firsts.argsort()
    return list(map(ndarrays.dtype_of, survey.pick(nodes[firsts[order]]))), order.argsort()[which]
