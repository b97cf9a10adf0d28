"""Arrow arrays and tables, charged the whole buffers that they keep alive."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._introspect import classes
from ..._introspect.memory import OBJECT_HEADER, WORD, try_words, word_at
from ..._introspect.ndarrays import Array
from .arrow_schemas import field_part, metadata_part, schema_part, type_part
from .contents import BORROWED, Buffer, Contents
from .native import arrow_allocation, cpp_class, held_ndarray, ndarray_over

SMALL = ("pyarrow.lib.MemoryPool",)

# What Arrow's C++ objects take besides their data, as measured with glibc's malloc.
_CHUNK_BYTES, _BUFFER_BYTES, _COLUMN_BYTES, _TABLE_BYTES, _SCALAR_BYTES = 300, 144, 150, 100, 80
_CHILD_BYTES = 260  # each level of a nested array below the first
_FORMAT_BYTES = 35  # a numeric type's wrapper keeps a `bytes` for the buffer protocol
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
        array = array.slice(0)
        for at in range(array.type.num_fields):
            yield from _dictionaries(array.field(at))
    elif array.type.num_fields:
        yield from _dictionaries(array.values)


def _levels(data_type: Any) -> int:
    """How many C++ arrays one array of this type is made of."""
    if isinstance(data_type, pa.BaseExtensionType):
        return _levels(data_type.storage_type)
    if isinstance(data_type, pa.DictionaryType):
        return 2 + _levels(data_type.value_type)  # its indices are one too
    return 1 + sum(_levels(data_type.field(at).type) for at in range(data_type.num_fields))


def _types_of(chunks: list[Any]) -> dict[str, object]:
    """Chunks that were made apart have equal types, but each its own."""
    parts = {id(part): part for chunk in chunks if (part := type_part(chunk.type))}
    return {f"<type {at}>": part for at, part in enumerate(parts.values())}


def _column(column: Any, type_name: str | None = None) -> Contents:
    is_chunked = isinstance(column, pa.ChunkedArray)
    chunks = column.chunks if is_chunked else [column]
    buffers = [list(_buffers_of(chunk)) for chunk in chunks]
    claims, lenders = _memory(list(chain.from_iterable(buffers)))
    # Slices share their buffers' C++ objects, and the one that starts at the start pays for them.
    own = sum(len(some) for chunk, some in zip(chunks, buffers, strict=True) if not chunk.offset)
    overhead = (_CHUNK_BYTES + _CHILD_BYTES * (_levels(column.type) - 1)) * len(chunks)
    try:
        nbytes = column.nbytes
    except (pa.ArrowException, NotImplementedError):  # some types and devices have no such count
        nbytes = None
    dtype = str(column.type)
    return Contents(
        buffers=claims,
        backing=lenders,
        internals=_types_of(chunks) if is_chunked or type_name else {".type": column.type},
        overhead=overhead + _BUFFER_BYTES * own + _COLUMN_BYTES * is_chunked,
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
    if isinstance(table, pa.RecordBatch):
        table = table.slice(0)  # the batch would keep what is made to show its schema and columns
    names = table.schema.names
    uses = Counter(names)
    children = []
    for at, name in enumerate(names):
        column = table.column(at)
        step = f"[{name!r}]" if uses[name] == 1 else f".column({at})"
        children.append((step, _column(column, classes.dotted_name(type(column)))))
    internals = {".schema": schema_part(table.schema)}
    return Contents(children=children, internals=internals, overhead=_TABLE_BYTES, sealed=True)


def _buffer(buffer: Any) -> Contents:
    claims, lenders = _memory([buffer])
    return Contents(buffers=claims, backing=lenders, overhead=_BUFFER_BYTES, sealed=True)


def _wrapper(part_of: Callable[[Any], Contents | None], wrapper: object) -> Contents:
    return Contents(children=[("", part)] if (part := part_of(wrapper)) else ())


def _data_type(data_type: Any) -> Contents:
    is_number = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
    return Contents(overhead=_FORMAT_BYTES) if is_number else _wrapper(type_part, data_type)


def _scalar(scalar: Any) -> Contents:
    if isinstance(scalar, pa.ExtensionScalar) and scalar.is_valid:
        return _scalar(scalar.value)
    if _levels(scalar.type) > 1:
        return Contents(unmeasured="A nested scalar can keep a whole array alive.", sealed=True)
    data = scalar.as_buffer() if isinstance(scalar, pa.BinaryScalar) else None
    contents = Contents(sealed=True) if data is None else _buffer(data)
    return replace(contents, overhead=contents.overhead + _SCALAR_BYTES)


ADAPTERS = {
    "pyarrow.Array": _column,
    "pyarrow.Buffer": _buffer,
    "pyarrow.ChunkedArray": _column,
    "pyarrow.DataType": _data_type,
    "pyarrow.Field": partial(_wrapper, field_part),
    "pyarrow.KeyValueMetadata": partial(_wrapper, metadata_part),
    "pyarrow.RecordBatch": _table,
    "pyarrow.Scalar": _scalar,
    "pyarrow.Schema": partial(_wrapper, schema_part),
    "pyarrow.Table": _table,
}
