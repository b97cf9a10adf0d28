"""Finds buffers through Arrow's C stream interface, which needs no pyarrow and copies nothing."""

import ctypes
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any

from .contents import Buffer
from .native import capsule_pointer

_Release = ctypes.PYFUNCTYPE(None, c_void_p)
_Fetch = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p)


class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


class _Stream(ctypes.Structure):
    _fields_ = (("get_schema", _Fetch), ("get_next", _Fetch))


def _tail(cls: type[ctypes.Structure]) -> list[tuple[str, Any]]:
    nested = [("children", POINTER(POINTER(cls))), ("dictionary", POINTER(cls))]
    return [*nested, ("release", _Release), ("private_data", c_void_p)]


_Schema._fields_ = [
    *((name, c_char_p) for name in ("format", "name", "metadata")),
    *((name, c_int64) for name in ("flags", "n_children")),
    *_tail(_Schema),
]
_Array._fields_ = [
    *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", POINTER(c_void_p)),
    *_tail(_Array),
]

_WIDTHS = {
    **dict.fromkeys(("c", "C"), 1),
    **dict.fromkeys(("s", "S", "e"), 2),
    **dict.fromkeys(("i", "I", "f", "tdD"), 4),
    **dict.fromkeys(("l", "L", "g", "ts", "tD", "ttn"), 8),
    **dict.fromkeys(("d:", "_pli128", "_plu128"), 16),
}


def exported_buffers(exporter: Any) -> list[Buffer]:
    """The memory that each chunk spans. It raises on a type whose layout is not known here."""
    capsule = exporter.__arrow_c_stream__(None)
    address = capsule_pointer(capsule, b"arrow_array_stream")
    stream, schema, found = _Stream.from_address(address), _Schema(), []
    _fetch(stream.get_schema, address, schema)
    try:
        while (chunk := _fetch(stream.get_next, address, _Array())).release:
            try:
                found += list(_buffers(schema, chunk))
            finally:
                chunk.release(ctypes.addressof(chunk))
    finally:
        schema.release(ctypes.addressof(schema))
    return found


def _fetch(function: Any, stream: int, result: Any) -> Any:
    if status := function(stream, ctypes.addressof(result)):
        raise OSError(status, "the Arrow stream failed")
    return result


def _buffers(schema: Any, array: Any) -> Iterator[Buffer]:
    form, count = schema.format.decode(), array.offset + array.length
    pointers = array.buffers[: array.n_buffers]
    # Bitmaps get no address: an exporter may shift one into a buffer of its own.
    for pointer in pointers[: 2 if form == "b" else 1]:
        if pointer:
            yield None, (count + 7) // 8, "heap"
    if form in ("vu", "vz"):
        yield pointers[1], 16 * count, "heap"
        sizes = (c_int64 * (len(pointers) - 3)).from_address(pointers[-1] or 0)
        yield from ((data, size, "heap") for data, size in zip(pointers[2:-1], sizes, strict=True))
    elif form == "+L":
        yield pointers[1], 8 * (count + 1), "heap"
    elif form not in ("b", "n", "+s") and not form.startswith("+w:"):
        width = _WIDTHS.get(form) or _WIDTHS.get(form[:2])
        if width is None:
            raise ValueError(f"the Arrow format {form!r} is not known")
        yield pointers[1], width * count, "heap"
    for at in range(array.n_children):
        yield from _buffers(schema.children[at].contents, array.children[at].contents)
