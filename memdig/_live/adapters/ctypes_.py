"""ctypes data: memory that it owns or borrows, and pointers to memory that nobody can size."""

import ctypes
from typing import Any

from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import attribute_references
from .contents import BORROWED, Buffer, Contents

_DATA = vars(classes.mro(ctypes.Array)[1])
_INLINE_BYTES = 16
_HANDLE = "It is a handle to native memory of unknown size."


def _describe(data: Any) -> Contents:
    address, size = ctypes.addressof(data), ctypes.sizeof(data)
    attributes = instances.attributes(data)
    if classes.dotted_name(type(attributes.get("_wrapper"))).startswith("multiprocessing."):
        # Its block of an arena that the whole process shares; the rest is not its own.
        return Contents(buffers=[(address, size, "shared")], sealed=True)
    parent, kept = (_DATA[name].__get__(data) for name in ("_b_base_", "_objects"))
    owns = _DATA["_b_needsfree_"].__get__(data)
    buffers: list[Buffer] = []
    if size > _INLINE_BYTES:
        buffers = [(address, size, "heap" if owns else BORROWED)]
    is_handle = not kept and "_arr" not in attributes and _holds_pointer(data, type(data), 0)
    if parent is not None and _is_pointer(type(parent)):
        # `pointer.contents`: the memory is sized here, so the pointer is no mystery.
        parent, kept = None, _DATA["_objects"].__get__(parent)
        kept = [item for item in (kept or {}).values() if not _is_pointer(type(item))]
    return Contents(
        children=attribute_references(data),
        buffers=buffers,
        backing=[parent],
        internals={"._objects": kept},
        unmeasured=_HANDLE if is_handle else None,
        sealed=True,
    )


def _is_pointer(cls: type) -> bool:
    return classes.inherits(cls, ctypes.c_void_p) or classes.inherits(cls, ctypes._Pointer)


def _holds_pointer(data: Any, cls: type, offset: int) -> bool:
    """Whether this part of the data is, or has a field that is, a pointer other than NULL."""
    if _is_pointer(cls):
        return bool(ctypes.c_void_p.from_buffer_copy(data, offset).value)
    if classes.inherits(cls, ctypes.Array):
        item, length = classes.lookup(cls, "_type_"), classes.lookup(cls, "_length_")
        return _is_pointer(item) and any((ctypes.c_size_t * length).from_buffer_copy(data, offset))
    fields = classes.lookup(cls, "_fields_")
    return fields is not classes.MISSING and any(
        _holds_pointer(data, field[1], offset + classes.lookup(cls, field[0]).offset)
        for field in fields
    )


def _function(function: object) -> Contents:
    kept = ("._objects", _DATA["_objects"].__get__(function))
    return Contents(internals=[kept, *attribute_references(function)], sealed=True)


ADAPTERS = {"_ctypes._CData": _describe, "_ctypes.CFuncPtr": _function}
