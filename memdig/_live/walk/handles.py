"""Notices native memory in libraries that have no adapter.

An object of an extension type is a C struct. If the struct points into the heap at something that
is not a Python object which the walk has reached, the object holds memory that was not counted.
"""

from collections.abc import Callable

import numpy as np

from ..._introspect import classes
from ..._introspect.memory import OBJECT_HEADER, WORD, AddressSpace, library_at, words_at
from .. import adapters
from ..adapters.contents import Contents
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import distinct

REASON = "It points to native memory of unknown size; memdig.register can describe it."

_LOWEST_POINTER, _HIGHEST_POINTER = 1 << 16, 1 << 48
_MOST_FIELDS = 512
_POINTERS_TRIED = 16


def may_hide_memory(cls: type, *, described: bool) -> bool:
    """Whether the instances' structs are worth searching for pointers."""
    native = classes.native_base(cls)
    return not described and _is_foreign(native) and classes.basic_size(native) > OBJECT_HEADER


def fallback_adapter(cls: type) -> adapters.Describe | None:
    """For a class that has no adapter, but reports its own size."""
    native = classes.native_base(cls)
    reports = "__sizeof__" in classes.namespace(native) and not classes.item_size(native)
    return _describe_by_sizeof if reports and _is_foreign(native) else None


def _is_foreign(native: type) -> bool:
    return not (classes.is_standard(native) or adapters.is_known_small(native))


def _describe_by_sizeof(obj: object) -> Contents:
    native = classes.native_base(type(obj))
    hidden = classes.namespace(native)["__sizeof__"](obj) - classes.basic_size(native)
    return Contents(
        overhead=max(hidden, 0),
        estimate="Its native memory is counted as its own __sizeof__ reports it.",
    )


def hiding_memory(
    cls: type, addresses: Sizes, find: Callable[[Sizes], Nodes], space: AddressSpace
) -> Mask:
    """Which of these held instances of one class have an unexplained pointer."""
    native = classes.native_base(cls)
    size = classes.basic_size(native)
    explained = {classes.dict_offset(native), classes.weakref_offset(native)}
    hiding = np.zeros(len(addresses), bool)
    for offset in range(OBJECT_HEADER, size - WORD + 1, WORD)[:_MOST_FIELDS]:
        if offset in explained:
            continue
        words = words_at(addresses + offset)
        suspect = (words >= _LOWEST_POINTER) & (words < _HIGHEST_POINTER) & (words % WORD == 0)
        suspect &= (words < addresses) | (words > addresses + size)
        if not suspect.any():
            continue
        suspect[suspect] = find(words[suspect]) < 0
        tried = distinct(words[suspect])[:_POINTERS_TRIED].tolist()
        if any(_is_allocated(pointer, space) for pointer in tried):
            hiding |= suspect
    return hiding


def _is_allocated(pointer: int, space: AddressSpace) -> bool:
    """False for a number that only looks like a pointer, and for a library's static data."""
    if library_at(pointer) is not None:
        return False
    return space.kind_at(pointer) != "nothing"
