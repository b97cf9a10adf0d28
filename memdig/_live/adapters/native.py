"""Helpers for adapters that must look inside a native library's own structures.

Every read goes through the kernel, so a layout that has changed gives None and not a crash.
"""

import ctypes
import functools
import struct
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._runtime.cpython import classes
from ..._runtime.memory import OBJECT_HEADER, WORD, try_object, try_read, try_words
from ..._runtime.ndarrays import Array
from .contents import Buffer

_HEADER_WORDS = OBJECT_HEADER // WORD

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


def held_ndarray(pointer: int, data_address: int) -> Array | None:
    """The ndarray at a pointer that a native object is known to own, if its data is as expected."""
    fields = try_words(pointer, _HEADER_WORDS + 1)
    if fields is None or fields[-1] != data_address:
        return None
    return try_object(pointer, classes.family(np.ndarray))  # type: ignore[no-any-return]


@functools.cache
def cpp_class(vtable: int) -> bytes:
    """The mangled name of the C++ class with this vtable, or b"" if it cannot be read."""
    type_info = try_words(vtable - WORD, 1)
    if type_info and sys.platform == "win32":
        return _msvc_class(type_info[0])
    name = type_info and try_words(type_info[0] + WORD, 1)
    # On Apple silicon the pointer's top bit is a flag.
    return (try_read(name[0] & sys.maxsize, 48) or b"").partition(b"\0")[0] if name else b""


def _msvc_class(locator: int) -> bytes:
    """MSVC's record of a class gives its name's place, and its own, as offsets into the library."""
    *_, descriptor, _, own_offset = struct.unpack("6I", try_read(locator, 24) or bytes(24))
    name = try_read(locator - own_offset + descriptor + 2 * WORD, 48) or b""
    return name.partition(b"\0")[0] if name.startswith(b".?A") else b""


def arrow_allocation(fields: list[int] | None) -> Buffer | None:
    """From the first five words of a C++ arrow::Buffer: its memory, if Arrow allocated that."""
    if not fields or b"PoolBuffer" not in cpp_class(fields[0]):
        return None
    _, _, address, size, capacity = fields[:5]
    return address, max(size, capacity), "heap"


def ndarray_over(
    owner: object,
    address: int,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    strides: Sequence[int] | None = None,
) -> Array:
    """A read-only view of memory that `owner` keeps alive, made without `owner` knowing."""
    interface = {
        "version": 3,
        "data": (address, True),
        "shape": tuple(shape),
        "typestr": dtype.str,
        "strides": None if strides is None else tuple(strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
