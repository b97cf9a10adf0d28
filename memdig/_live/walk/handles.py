"""Tells which classes can hide native memory, and which of their instances may.

An object of an extension type is a C struct. If the struct points at something that is not a
Python object which the walk has reached, the object may hold memory that was not counted.
"""

import gc
from collections.abc import Callable
from types import FunctionType

import numpy as np

from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import attribute_references, member_references
from ..._runtime.memory import OBJECT_HEADER, WORD, words_at
from .. import adapters
from ..adapters.contents import Contents
from ..adapters.formula import Measurable
from ..kernels.codes import Mask, Nodes, Sizes

LOWEST_POINTER, HIGHEST_POINTER = 1 << 16, 1 << 48

_MOST_FIELDS, _WORDS_AT_ONCE = 512, 1 << 16
# The walk knows all that these hold, and they are too many to look at for nothing.
_KNOWN_LIBRARIES = ("builtins", "datetime", "types", "weakref")


def may_hide_memory(cls: type, *, described: bool) -> bool:
    """Whether the instances are worth a closer look."""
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
    reports_its_size = classes.lookup(native, "__sizeof__") is not vars(object)["__sizeof__"]
    return not reports_its_size and classes.library(native) not in _KNOWN_LIBRARIES


def fallback_adapter(cls: type) -> adapters.Describe | None:
    """For a class that has no adapter, but reports its own size."""
    native = classes.native_base(cls)
    reports = "__sizeof__" in classes.namespace(native) and not classes.item_size(native)
    is_foreign = not (classes.is_standard(native) or adapters.is_known_small(native))
    return _describe_by_sizeof if reports and is_foreign else None


def _describe_by_sizeof(obj: object) -> Contents:
    native = classes.native_base(type(obj))
    hidden = classes.namespace(native)["__sizeof__"](obj) - classes.basic_size(native)
    return Contents(
        overhead=max(hidden, 0),
        estimate=Measurable("Its native memory is counted as its own __sizeof__ reports it."),
    )


def field_offsets(native: type) -> list[int]:
    """Where in the struct a pointer to native memory could be."""
    explained = {classes.dict_offset(native), classes.weakref_offset(native)}
    # A subclass of `dict` or `list` has had those fields measured.
    measured = (base for base in classes.layout_bases(native) if _is_measured(base))
    offsets = range(classes.basic_size(next(measured)), classes.basic_size(native) - WORD + 1, WORD)
    return [offset for offset in offsets[:_MOST_FIELDS] if offset not in explained]


def _is_measured(cls: type) -> bool:
    return classes.library(cls) == "builtins" and classes.is_standard(cls)


def shows_objects(obj: object) -> bool:
    """Whether its native code tells the collector, and so the walk, which objects it holds.

    The class's flag is no proof: a binding sets it for the sake of a `__dict__`, or of nothing.
    """
    named = (*attribute_references(obj), *member_references(obj))
    plain = {id(type(obj)), id(instances.instance_dict(obj)), *(id(value) for _, value in named)}
    return any(id(held) not in plain for held in gc.get_referents(obj))


def is_binding(native: type) -> bool:
    """Whether it wraps a C++ object, which may be a part of another that it keeps alive unseen."""
    return classes.library(type(native)) in ("Boost", "nanobind", "pybind11_builtins")


def is_nanobind(native: type) -> bool:
    """Such a struct starts with the distance to its C++ object, in place of a pointer."""
    return classes.library(type(native)) == "nanobind"


def has_inline_storage(native: type) -> bool:
    """Whether native data follows the struct in the same block, as with Boost.Python."""
    return bool(classes.item_size(native)) and not issubclass(native, tuple | int | bytes)


def has_stray_pointer(native: type, addresses: Sizes, find: Callable[[Sizes], Nodes]) -> Mask:
    """Which of these held instances point outside themselves, at something that was not walked."""
    if is_nanobind(native) or has_inline_storage(native):
        return np.ones(len(addresses), bool)
    size, offsets = classes.basic_size(native), np.array(field_offsets(native), np.int64)
    found = np.zeros(len(addresses), bool)
    for first in range(0, len(addresses), step := _WORDS_AT_ONCE // max(len(offsets), 1)):
        starts = addresses[first : first + step, None]
        words = words_at(starts + offsets)
        suspect = (words >= LOWEST_POINTER) & (words < HIGHEST_POINTER) & (words % WORD == 0)
        suspect &= (words < starts) | (words > starts + size)
        suspect[suspect] = find(words[suspect]) < 0
        found[first : first + step] = suspect.any(axis=1)
    return found
