"""Arrow arrays and tables, charged the whole buffers that they keep alive."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..._introspect import classes
from ..._introspect.memory import OBJECT_HEADER, WORD, try_words, word_at
from ..._introspect.ndarrays import Array
from .contents import BORROWED, Buffer, Contents
from .native import arrow_allocation, cpp_class, held_ndarray, ndarray_over

SMALL = ("pyarrow.lib.Field", "pyarrow.lib.KeyValueMetadata", "pyarrow.lib.MemoryPool")

# What Arrow's C++ objects take besides their data, as measured with glibc's malloc.
_CHUNK_BYTES, _BUFFER_BYTES = 200, 110
_BUFFER_WORDS = 14
_NUMPY_NAMES = {"double": "float64", "float": "float32", "halffloat": "float16"}


def _memory(buffers: list[Any]) -> tuple[list[Buffer], list[Array]]:
    """The allocations behind these buffers, and the ndarrays that lend theirs."""
    claims: list[Buffer] = []
    lenders = []
    for buffer in buffers:
        while buffer.parent is not None:
            buffer = buffer.parent
        if not buffer.is_cpu:
            claims.append((buffer.address, buffer.size, f"device:{buffer.device}"))
            continue
        fields = _cpp_fields(buffer)
        if allocation := arrow_allocation(fields):
            claims.append(allocation)
            continue
        pointers = fields[5:] if fields and b"NumPyBuffer" in cpp_class(fields[0]) else []
        found = (held_ndarray(pointer, buffer.address) for pointer in pointers)
        if (lender := next((array for array in found if array is not None), None)) is not None:
            lenders.append(lender)
        else:
            claims.append((buffer.address, buffer.size, BORROWED))
    return claims, lenders


def _cpp_fields(buffer: Any) -> list[int]:
    """The words of the C++ object, which say whose memory it is. Python's API does not."""
    for offset in range(OBJECT_HEADER + 2 * WORD, classes.basic_size(pa.Buffer), WORD):
        fields = try_words(word_at(id(buffer) + offset), _BUFFER_WORDS)
        if fields and fields[2:4] == [buffer.address, buffer.size]:
            return fields
    return []


def _buffers_of(array: Any) -> Iterator[Any]:
    yield from (buffer for buffer in array.buffers() if buffer is not None)
    for dictionary in _dictionaries(array):
        yield from _buffers_of(dictionary)


def _dictionaries(array: Any) -> Iterator[Any]:
    """`buffers()` covers nested arrays, but not the values of dictionary-encoded ones."""
    if isinstance(array, pa.ExtensionArray):
        yield from _dictionaries(array.storage)
    elif isinstance(array, pa.DictionaryArray):
        # `array.dictionary` would keep its wrapper in the array; a slice is ours to fill.
        yield array.slice(0).dictionary
    elif isinstance(array, pa.StructArray | pa.UnionArray):
        for at in range(array.type.num_fields):
            yield from _dictionaries(array.field(at))
    elif array.type.num_fields:
        yield from _dictionaries(array.values)


def _column(column: Any, type_name: str | None = None) -> Contents:
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    buffers = [buffer for chunk in chunks for buffer in _buffers_of(chunk)]
    claims, lenders = _memory(buffers)
    try:
        nbytes = column.nbytes
    except (pa.ArrowException, NotImplementedError):  # some types and devices have no such count
        nbytes = None
    dtype = str(column.type)
    return Contents(
        buffers=claims,
        backing=lenders,
        overhead=_CHUNK_BYTES * len(chunks) + _BUFFER_BYTES * len(buffers),
        sealed=True,
        type=type_name,
        shape=(len(column),),
        dtype=_NUMPY_NAMES.get(dtype, dtype),
        nbytes=nbytes,
        is_view=any(chunk.offset for chunk in chunks),
        read=partial(_numbers, chunks[0]) if len(chunks) == 1 else None,
    )


def _numbers(array: Any) -> Array | None:
    is_number = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    if not is_number or array.null_count or not len(array):
        return None
    dtype = np.dtype(_NUMPY_NAMES.get(str(array.type), str(array.type)))
    start = array.buffers()[1].address + array.offset * dtype.itemsize
    return ndarray_over(array, start, (len(array),), dtype)


def _table(table: Any) -> Contents:
    names = table.column_names
    uses = Counter(names)
    children = []
    for at, name in enumerate(names):
        column = table.column(at)
        step = f"[{name!r}]" if uses[name] == 1 else f".column({at})"
        children.append((step, _column(column, classes.dotted_name(type(column)))))
    return Contents(children=children, sealed=True)


def _buffer(buffer: Any) -> Contents:
    claims, lenders = _memory([buffer])
    return Contents(buffers=claims, backing=lenders, overhead=_BUFFER_BYTES, sealed=True)


def _description(obj: object) -> Contents:
    return Contents(sealed=True)


def _scalar(scalar: Any) -> Contents:
    if scalar.type.num_fields or pa.types.is_dictionary(scalar.type):
        return Contents(unmeasured="A nested scalar can keep a whole array alive.", sealed=True)
    data = scalar.as_buffer() if isinstance(scalar, pa.BinaryScalar) else None
    return Contents(sealed=True) if data is None else _buffer(data)


ADAPTERS = {
    "pyarrow.Array": _column,
    "pyarrow.Buffer": _buffer,
    "pyarrow.ChunkedArray": _column,
    "pyarrow.DataType": _description,
    "pyarrow.RecordBatch": _table,
    "pyarrow.Scalar": _scalar,
    "pyarrow.Schema": _description,
    "pyarrow.Table": _table,
}
