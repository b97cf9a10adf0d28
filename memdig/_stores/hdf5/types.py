"""Questions about HDF5 datatypes, including those that numpy has no name for."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from h5py import h5t

from .files import HDF5_ERRORS

_CLASS_NAMES = {
    h5t.INTEGER: "integer",
    h5t.FLOAT: "float",
    h5t.TIME: "time",
    h5t.BITFIELD: "bitfield",
    h5t.COMPOUND: "record",
    h5t.REFERENCE: "reference",
}


class Element(NamedTuple):
    """What a type says. `loaded_bytes` is an element's size in numpy."""

    name: str
    loaded_bytes: int
    has_variable_length: bool
    has_references: bool
    uses_heaps: bool


def element(type_id: Any) -> Element:
    return _element(type_id.encode())


@functools.lru_cache(256)  # thousands of datasets have a handful of types
def _element(encoded: bytes) -> Element:
    type_id = h5t.decode(encoded)
    if (dtype := numpy_type(type_id)) is None:
        size = type_id.get_size()
        name = f"{size}-byte {_CLASS_NAMES.get(type_id.get_class(), 'value')}"
    else:
        name, size = str(dtype), dtype.itemsize
    is_variable = _has_variable_length(type_id)
    has_regions = any(part == h5t.STD_REF_DSETREG for part in _parts(type_id))
    return Element(name, size, is_variable, has_references(type_id), is_variable or has_regions)


def numpy_type(type_id: Any) -> np.dtype[Any] | None:
    """The dtype that h5py reads this type as, if it can."""
    try:
        dtype: np.dtype[Any] = type_id.dtype
    except HDF5_ERRORS:
        return None
    return dtype


def value_type(type_id: Any) -> np.dtype[Any] | None:
    """A dtype to read the values as: h5py's, or a wider one for a number of unusual width."""
    if (dtype := numpy_type(type_id)) is not None:
        return dtype
    if type_id.get_class() == h5t.INTEGER and type_id.get_precision() <= 64:
        return np.dtype(np.int64 if type_id.get_sign() == h5t.SGN_2 else np.uint64)
    if type_id.get_class() == h5t.FLOAT:
        return np.dtype(np.longdouble)
    return None


def raw_type(type_id: Any) -> np.dtype[Any]:
    """A dtype that holds an element's bytes without reading anything into them."""
    return np.dtype(f"V{type_id.get_size()}")


def is_variable_text(type_id: Any) -> bool:
    return type_id.get_class() == h5t.STRING and bool(type_id.is_variable_str())


def _has_variable_length(type_id: Any) -> bool:
    return any(part.get_class() == h5t.VLEN or is_variable_text(part) for part in _parts(type_id))


def has_references(type_id: Any) -> bool:
    return any(part.get_class() == h5t.REFERENCE for part in _parts(type_id))


def _parts(type_id: Any) -> Iterator[Any]:
    yield type_id
    if type_id.get_class() in (h5t.ARRAY, h5t.VLEN):
        yield from _parts(type_id.get_super())
    elif type_id.get_class() == h5t.COMPOUND:
        for at in range(type_id.get_nmembers()):
            yield from _parts(type_id.get_member_type(at))
