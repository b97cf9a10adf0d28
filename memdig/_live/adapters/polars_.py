"""polars frames, series and expressions. Lazy frames are left to the rule for unknown handles."""

import ctypes
import os
import re
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..._runtime.cpython import instances
from ..._runtime.memory import try_words
from ..._runtime.ndarrays import Array
from .contents import Buffer, Contents
from .formula import UNKNOWN, Formula, each
from .native import ndarray_over

_LOWER_BOUND = "polars does not show whether a column is a slice, so this is a lower bound."
# How an expression prints a series, values that it leaves out, a function and a very long text.
_HOLDS_DATA = re.compile(r'Series|…|\.\.\.|python_udf|"[^"]{4096}')
_BYTES_A_CHARACTER = 16
_HANDLES = ("_pyexpr", "_pyselector", "_then", "_chained_then")
_Release = ctypes.PYFUNCTYPE(None, c_void_p)
_Fetch = ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p)
_WIDTHS = {
    **dict.fromkeys(("c", "C"), 1),
    **dict.fromkeys(("s", "S", "e"), 2),
    **dict.fromkeys(("i", "I", "f", "tdD"), 4),
    **dict.fromkeys(("l", "L", "g", "ts", "tD", "ttn"), 8),
    **dict.fromkeys(("d:", "_pli128", "_plu128"), 16),
}


class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


class _Stream(ctypes.Structure):
    _fields_ = (("get_schema", _Fetch), ("get_next", _Fetch))


_STREAM_NAME = b"arrow_array_stream"
_stream_in = ctypes.PYFUNCTYPE(POINTER(_Stream), ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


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


def exported_buffers(exporter: Any) -> list[Buffer]:
    """The memory that each chunk spans. It raises on a type whose layout is not known here."""
    capsule = exporter.__arrow_c_stream__(None)
    stream, schema, found = _stream_in(capsule, _STREAM_NAME).contents, _Schema(), []
    address = ctypes.addressof(stream)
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
        sizes = try_words(pointers[-1] or 0, len(pointers) - 3) or []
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


def _column(native: Any) -> Contents:
    series = pl.Series._from_pyseries(native)
    dtype = series.dtype
    if dtype == pl.Object:
        return Contents(unmeasured="Its Python objects are held by Rust code.", sealed=True)
    # Exporting a categorical column would build its dictionary; its codes are what it holds.
    buffers = exported_buffers(series.to_physical())
    is_plain = (dtype.is_integer() or dtype.is_float()) and len(buffers) == 1
    name = (
        str(dtype).lower() if dtype.is_numeric() or dtype == pl.String else str(dtype.base_type())
    )
    return Contents(
        buffers=buffers,
        sealed=True,
        type="polars.Series",
        shape=(len(series),),
        dtype=name,
        nbytes=sum(size for _, size, _ in buffers),
        read=partial(_numbers, series, buffers[0], name) if is_plain else None,
    )


def _numbers(series: Any, buffer: Any, name: str) -> Array:
    address, size, _ = buffer
    dtype = np.dtype(name)
    return ndarray_over(series, address + size - len(series) * dtype.itemsize, [len(series)], dtype)


def _series(series: object) -> Contents:
    return replace(_column(instances.attributes(series)["_s"]), estimate=_LOWER_BOUND)


def _frame(frame: object) -> Contents:
    parts = instances.attributes(frame)
    columns = {f"[{column.name()!r}]": _column(column) for column in parts.pop("_df").get_columns()}
    return Contents(children={**columns, **parts}, estimate=_LOWER_BOUND, sealed=True)


def _expression(expression: Any) -> int:
    """polars has an allocator of its own, so a copy cannot show that an expression is small."""
    text = expression._pyexpr.to_str()
    return UNKNOWN if _HOLDS_DATA.search(text) else _BYTES_A_CHARACTER * len(text)


def _categories(categories: object) -> Contents:
    return Contents(estimate="The texts that polars keeps for it are not counted.", sealed=True)


# Its allocator keeps freed pages, unless both of its delays were set to nothing.
_DELAYS = dict(re.findall(r"(\w+_decay_ms):(-?\d+)", os.environ.get("_RJEM_MALLOC_CONF", "")))
RETURNS_PAGES = _DELAYS == {"dirty_decay_ms": "0", "muzzy_decay_ms": "0"}
FORMULAS = {"polars.Expr": Formula(each(_expression), holds=_HANDLES)}
ADAPTERS = {"polars.Categories": _categories, "polars.DataFrame": _frame, "polars.Series": _series}
