"""Where an ndarray's memory comes from, read without any code of its subclass."""

import array
import mmap
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cpython import classes, instances
from .memory import (
    OBJECT_HEADER,
    WORD,
    AddressSpace,
    Words,
    ints_at,
    lengths,
    try_object,
    try_words,
    words_at,
)
from .probes import attempt

Array = NDArray[Any]

_OF_NDARRAY = vars(np.ndarray)
base_of: Callable[[Array], Any] = _OF_NDARRAY["base"].__get__
dtype_of: Callable[[Array], np.dtype[Any]] = _OF_NDARRAY["dtype"].__get__
flags_of: Callable[[Array], Any] = _OF_NDARRAY["flags"].__get__
nbytes_of: Callable[[Array], int] = _OF_NDARRAY["nbytes"].__get__
shape_of: Callable[[Array], tuple[int, ...]] = _OF_NDARRAY["shape"].__get__

# Fields of the C struct, which numpy's ABI fixes. Reading them takes a whole batch at once.
_DATA_FIELD, _NDIM_FIELD, _SHAPE_FIELD, _, _BASE_FIELD, _DTYPE_FIELD, _FLAGS_FIELD = range(
    OBJECT_HEADER, OBJECT_HEADER + 7 * WORD, WORD
)
_OWNS_DATA = 4

RELEASED: Any = object()
_LONGEST_CHAIN = 10_000


def _probe_fields() -> bool:
    owner = np.zeros((3, 5))
    view = owner[1:, :4]
    data, ndim, shape, _, base, dtype, flags = try_words(id(view) + _DATA_FIELD, 7) or []
    found = data, ndim & 0xFFFFFFFF, try_words(shape, 2), base, dtype, flags & 0xFFFF
    return found == (view.ctypes.data, 2, [2, 4], id(owner), id(view.dtype), view.flags.num)


_FIELDS_KNOWN = attempt("numpy's arrays", _probe_fields, np.ndarray)


def _field(addresses: Words, offset: int, ask: Callable[[Array], int]) -> Words:
    """One field of held arrays. If the probe has failed, each array is asked instead."""
    if _FIELDS_KNOWN:
        return (ints_at if offset in (_NDIM_FIELD, _FLAGS_FIELD) else words_at)(addresses + offset)
    return np.array(list(map(ask, _arrays_at(addresses))), np.int64)


def _arrays_at(addresses: Words) -> list[Array]:
    kinds = classes.family(np.ndarray)
    return [try_object(at, kinds) for at in addresses.tolist()]


def ownership(addresses: Words) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For held arrays: whether each owns its data, and whether it has a base."""
    flags = _field(addresses, _FLAGS_FIELD, lambda values: flags_of(values).num)
    return (flags & _OWNS_DATA) != 0, base_addresses(addresses) != 0


def base_addresses(addresses: Words) -> Words:
    return _field(addresses, _BASE_FIELD, lambda a: 0 if base_of(a) is None else id(base_of(a)))


def dtype_addresses(addresses: Words) -> Words:
    return _field(addresses, _DTYPE_FIELD, lambda values: id(dtype_of(values)))


def data_addresses(addresses: Words) -> Words:
    return _field(addresses, _DATA_FIELD, lambda values: plain(values).ctypes.data)


def dimensions(addresses: Words) -> Words:
    return _field(addresses, _NDIM_FIELD, lambda values: len(shape_of(values)))


def shapes(addresses: Words) -> tuple[Words, Words]:
    """For held arrays: each one's number of dimensions, and all their lengths end to end."""
    counts = dimensions(addresses)
    if not _FIELDS_KNOWN:
        return counts, np.array([n for a in _arrays_at(addresses) for n in shape_of(a)], np.int64)
    first_lengths = words_at(addresses + _SHAPE_FIELD) - (counts.cumsum() - counts) * WORD
    return counts, words_at(first_lengths.repeat(counts) + np.arange(counts.sum()) * WORD)


def wide_copy_bytes(strings: Words) -> Words:
    """Once pickled or put in a buffer, an `np.str_` also has its text at 4 bytes a character."""
    return np.where(words_at(strings + str.__basicsize__), 4 * lengths(strings), 0)


def _probe_strings() -> bool:
    probes: list[Any] = [np.str_("fresh"), np.str_("exported")]
    memoryview(probes[1]).release()
    return bool(wide_copy_bytes(np.array(list(map(id, probes)))).tolist() == [0, 32])


attempt("numpy's strings", _probe_strings, np.str_)


def plain(values: Array) -> Array:
    """The same memory as a base-class array."""
    return values if type(values) is np.ndarray else np.ndarray.view(values, np.ndarray)


def byte_range(values: Array) -> tuple[int, int]:
    """The address of an array's lowest byte, and the length of memory from there to its highest."""
    values = plain(values)
    start = stop = values.ctypes.data
    if not values.size:
        return start, 0
    for length, stride in zip(values.shape, values.strides, strict=True):
        start += min(0, (length - 1) * stride)
        stop += max(0, (length - 1) * stride)
    return start, stop + values.itemsize - start


def address_of(exporter: Any) -> int:
    """The address of a buffer that is not empty."""
    # Another thread cannot close or resize an exported buffer, so no bytecode runs while it is one.
    views = map(np.frombuffer, [exporter], [np.uint8])
    [interface] = map(attrgetter("__array_interface__"), views)
    return int(interface["data"][0])


def lender_behind(holder: Any) -> Any:
    """What a go-between took its memory from, or MISSING if `holder` is no go-between."""
    cls = type(holder)
    if cls is memoryview:
        try:
            return holder.obj
        except ValueError:
            return RELEASED
    name = classes.qualname(cls)
    if name == "DummyArray" and classes.library(cls) == "numpy":  # stride tricks
        return instances.attributes(holder).get("base")
    if is_cython_view(cls):
        return holder.base
    return classes.MISSING


def is_cython_view(cls: type) -> bool:
    """Every Cython module has its own copy of these classes."""
    named_so = classes.qualname(cls) in ("memoryview", "_memoryviewslice")
    return named_so and "__pyx_vtable__" in classes.namespace(cls)


def memory_owner(values: Array) -> Any:
    """The end of an array's chain of bases: None if it is bare memory, or RELEASED."""
    holder: Any = values
    for _ in range(_LONGEST_CHAIN):
        if classes.is_a(holder, np.ndarray):
            if flags_of(holder).owndata:
                return holder
            holder = base_of(holder)
        elif (lender := lender_behind(holder)) is classes.MISSING:
            return holder
        else:
            holder = lender
    return None


def is_plain_owner(owner: object) -> bool:
    """Whether the owner's own size accounts for the memory that it lends."""
    plain_types = (np.ndarray, np.generic, bytes, bytearray, array.array, mmap.mmap)
    return owner is RELEASED or any(classes.is_a(owner, cls) for cls in plain_types)


def is_closed_mapping(owner: object) -> bool:
    return classes.is_a(owner, mmap.mmap) and bool(vars(mmap.mmap)["closed"].__get__(owner))


def is_readable(values: Array, space: AddressSpace) -> bool:
    """False if reading the array would crash, as it does once its mapping is closed."""
    owner = memory_owner(values)
    if owner is RELEASED or is_closed_mapping(owner):
        return False
    if is_plain_owner(owner):
        return True
    start, size = byte_range(values)
    return not size or "nothing" not in (space.kind_at(start), space.kind_at(start + size - 1))


def without_repeats(values: Array) -> Array:
    """A broadcast array with each repeated axis cut to one element."""
    values = plain(values)
    if 0 not in values.strides:
        return values
    return values[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in values.strides)]
