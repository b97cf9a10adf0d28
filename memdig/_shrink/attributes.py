"""Copying attributes with their exact types."""

import math
from typing import Any

import numpy as np
from h5py import h5a, h5t

from .._stores.hdf5.attributes import attribute_names
from .._stores.hdf5.heaps import GlobalHeaps
from .named_types import NamedTypes
from .narrowing import misfit
from .references import References, memory_layout

# By netCDF's conventions these have the type of the values, which are compared with them.
_COMPARED_WITH_VALUES = {
    b"_FillValue",
    b"missing_value",
    b"valid_min",
    b"valid_max",
    b"valid_range",
}


def copy_attributes(
    source: Any,
    dest: Any,
    named_types: NamedTypes,
    references: References,
    heaps: GlobalHeaps,
    narrowed: np.dtype[Any] | None = None,
) -> None:
    """Copy an object's attributes. `narrowed` is a converted dataset's new type."""
    for name in attribute_names(source):
        old = h5a.open(source, name)
        old_type = old.get_type()
        heaps.require_sound(old_type)
        follows_values = name in _COMPARED_WITH_VALUES and old_type.get_class() == h5t.FLOAT
        if follows_values and narrowed is not None and _copy_narrowed(old, dest, narrowed):
            continue
        new = h5a.create(dest, name, named_types.counterpart(old_type), old.get_space())
        if old.shape is not None and math.prod(old.shape):
            dtype, memory_type = memory_layout(old_type)
            values = np.zeros(old.shape, dtype)
            old.read(values, memory_type)
            references.repoint(values)
            new.write(values, memory_type)


def _copy_narrowed(old: Any, dest: Any, dtype: np.dtype[Any]) -> bool:
    """Copy in the narrower type, unless the attribute does not fit it."""
    if old.shape is None:
        return False
    values = np.zeros(old.shape, old.dtype)
    old.read(values)
    with np.errstate(all="ignore"):
        narrowed = values.astype(dtype)
    if misfit(values, narrowed):
        return False
    h5a.create(dest, old.name, h5t.py_create(dtype), old.get_space()).write(narrowed)
    return True
