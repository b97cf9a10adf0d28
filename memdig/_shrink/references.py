"""Carrying values into another file, with their references pointed at the copies."""

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from h5py import h5r, h5t

from .._stores.hdf5 import types
from .._stores.hdf5.files import HDF5_ERRORS
from .._stores.hdf5.places import Places
from .._stores.hdf5.walk import address
from .._values.stats import Array
from .plan import CannotRewrite


def memory_layout(type_id: Any) -> tuple[np.dtype[Any], Any]:
    """A dtype and a matching HDF5 type in which references are objects, and all else raw bytes.

    Raw, because h5py's conversions change the padding and character set of strings.
    """
    kind = type_id.get_class()
    if not types.has_references(type_id):
        return types.raw_type(type_id), type_id
    if kind == h5t.ARRAY:
        dtype, inner = memory_layout(type_id.get_super())
        sides = type_id.get_array_dims()
        return np.dtype((dtype, sides)), h5t.array_create(inner, sides)
    if kind == h5t.COMPOUND:
        parts = [memory_layout(type_id.get_member_type(at)) for at in range(type_id.get_nmembers())]
        record = np.dtype([(f"f{at}", dtype) for at, (dtype, _) in enumerate(parts)])
        memory_type, offset = h5t.create(h5t.COMPOUND, record.itemsize), 0
        for at, (dtype, inner) in enumerate(parts):
            memory_type.insert(type_id.get_member_name(at), offset, inner)
            offset += dtype.itemsize
        return record, memory_type
    objects = types.numpy_type(type_id)
    if objects is None:
        raise CannotRewrite("it has references of a kind that h5py cannot write")
    return objects, h5t.py_create(objects)


class References:
    """`names` gives, by its address in the source, the path of each object in both files."""

    def __init__(self, source: Places, dest: Places, names: Mapping[int, bytes]) -> None:
        self._source, self._dest, self._names = source.file_id, dest, names

    def repoint(self, values: Array) -> None:
        """Change, in place, values that were read in their `memory_layout`."""
        if not values.dtype.hasobject:
            return
        if values.dtype.names:
            for field in values.dtype.names:
                self.repoint(values[field])
            return
        for at, value in np.ndenumerate(values):
            if isinstance(value, np.ndarray):
                self.repoint(value)
            elif isinstance(value, h5py.Reference) and value:
                values[at] = self._counterpart(value)

    def _counterpart(self, reference: Any) -> Any:
        try:
            name = self._names.get(address(h5r.dereference(reference, self._source)))
        except HDF5_ERRORS:
            name = None
        if name is None:  # its object was deleted, and its old address would now mislead
            return type(reference)()
        if isinstance(reference, h5py.RegionReference):
            region = h5r.get_region(reference, self._source)
            return h5r.create(*self._dest.of(name), h5r.DATASET_REGION, region)
        return h5r.create(*self._dest.of(name), h5r.OBJECT)
