"""Tells which classes can hide native memory, and which of their instances do.

An object of an extension type is a C struct. If it points at something on the heap that the walk
has not reached, it is a handle.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..._runtime import allocators, pointers
from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import named_references
from ..._runtime.memory import OBJECT_HEADER
from .. import adapters
from ..kernels.codes import Mask, Nodes, Sizes

# The rest of the standard library keeps little or nothing behind its structs, or tells how much.
_STANDARD_WRAPPERS = frozenset(
    {"bz2", "compression", "csv", "curses", "dbm", "gdbm", "lsprof", "lzma", "pyexpat", "sqlite3"}
    | {"ssl", "tkinter", "xml", "zlib", "zstd"}
)
_POINTER_CLASSES = ("_cffi_backend._CDataBase", "PyCapsule")
_SMALLEST_INLINE, _LOWEST_ADDRESS, _ALIGNMENT = 1024, 1 << 24, 16
_FEW_FIELDS = 2


class Pointers(NamedTuple):
    """Of some objects: the place of the one that has each, its target, and the target's kind."""

    places: Sizes
    targets: Sizes
    kinds: Sizes


def may_hide_memory(cls: type, *, described: bool) -> bool:
    if described:
        return False
    return has_unknown_struct(cls) or has_destructor(cls) or adapters.find_formula(cls) is not None


def has_destructor(cls: type) -> bool:
    """Whether it has a `__del__` written in Python, as the owner of a bare address does."""
    return type(classes.lookup(cls, "__del__")) is FunctionType and not classes.is_standard(cls)


def has_unknown_struct(cls: type) -> bool:
    native = classes.native_base(cls)
    if classes.basic_size(native) <= OBJECT_HEADER:
        return False
    if not classes.is_standard(native):
        return not adapters.is_known_small(native)
    is_wrapper = classes.library(native).lstrip("_") in _STANDARD_WRAPPERS
    return is_wrapper and "__sizeof__" not in classes.namespace(native)


def is_bare_pointer(cls: type) -> bool:
    """Whether it may well be some other object that frees what it points to."""
    name = classes.dotted_name(classes.native_base(cls))
    return name in _POINTER_CLASSES or name.startswith("_ctypes.")


def is_always_a_handle(native: type) -> bool:
    """Whether its fields cannot tell: the data lies beyond them, or unused ones are not cleared."""
    has_data_beyond = classes.item_size(native) and not issubclass(native, tuple | int | bytes)
    is_rust = pointers.allocated_table(native) and len(pointers.field_offsets(native)) > _FEW_FIELDS
    return bool(has_data_beyond or is_rust) or classes.library(type(native)) == "nanobind"


def inline_bytes(cls: type, addresses: Sizes, sizes: Sizes) -> Sizes:
    """Some objects, such as cffi's arrays, have their data after their struct, in one block."""
    starts = addresses - instances.bytes_in_front(classes.flags(cls))
    spare = allocators.spare_after_malloc(starts, sizes)
    return spare * (spare >= _SMALLEST_INLINE)


def pointers_of(
    objects: list[Any],
    addresses: Sizes,
    inline: Sizes,
    find: Callable[[Sizes], Nodes],
    space: pointers.Targets,
) -> Pointers:
    """What instances of one class point to, but for the objects that `find` knows."""
    cls = type(objects[0])
    if (native := classes.native_base(cls)) is object:
        found = [(at, n) for at, obj in enumerate(objects) for n in _addresses_among(obj)]
        places, targets = np.array(found, np.int64).reshape(-1, 2).T.copy()
    else:
        places, targets = pointers.in_fields(native, addresses, classes.basic_size(cls) + inline)
    is_new: Mask = find(targets) < 0
    places, targets = places[is_new], targets[is_new]
    is_real = (kinds := space.kinds(targets)) != pointers.NOTHING
    return Pointers(places[is_real], targets[is_real], kinds[is_real])


def _addresses_among(obj: object) -> list[int]:
    return [
        value
        for _, value in named_references(obj)
        if type(value) is int
        and _LOWEST_ADDRESS <= value < pointers.HIGHEST
        and value % _ALIGNMENT == 0
    ]


def reported_bytes(obj: object) -> int | None:
    """What its own `__sizeof__` adds to the struct, if it has one that answers."""
    native = classes.native_base(type(obj))
    if classes.is_standard(native) or classes.item_size(native):
        return None
    try:
        size = classes.namespace(native)["__sizeof__"](obj)
        return max(int.__index__(size) - classes.basic_size(native), 0)
    except Exception:
        return None
