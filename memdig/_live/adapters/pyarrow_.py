"""Arrow arrays and tables, charged the whole buffers that they keep alive."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from ..._runtime.cpython import classes
from ..._runtime.memory import OBJECT_HEADER, WORD, try_words, word_in
from ..._runtime.ndarrays import Array
from .contents import BORROWED, Buffer, Contents
from .native import arrow_allocation, cpp_class, held_ndarray, ndarray_over

SMALL = ("pyarrow.lib.MemoryPool",)

# What Arrow's C++ objects take besides their data, as measured with glibc's malloc.
_CHUNK_BYTES, _BUFFER_BYTES, _COLUMN_BYTES, _TABLE_BYTES, _SCALAR_BYTES = 300, 144, 150, 100, 80
_CHILD_BYTES = 260  # each level of a nested array below the first
_FORMAT_BYTES = 35  # a numeric type's wrapper keeps a `bytes` for the buffer protocol
_BUFFER_WORDS = 14
_NUMPY_NAMES = {"double": "float64", "float": "float32", "halffloat": "float16"}
# What the C++ objects take, as measured with glibc's malloc.
_FIELD_BYTES, _TYPE_BYTES, _METADATA_BYTES, _PAIR_BYTES = 128, 150, 150, 64
_INDEXED_BYTES, _INDEX_ENTRY_BYTES = 224, 88  # a schema or a struct, with its table of fields
_LONGEST_INLINE_TEXT, _TEXT_HEADER = 15, 16
_WORDS_SEARCHED = 16
_MAY_BE_SHARED = "This pyarrow does not show what its schemas share, so some may count twice."
# By C++ address. An entry lasts as long as the walk, which also keeps that address in use.
_parts: WeakValueDictionary[int, Contents] = WeakValueDictionary()


# Python gets a new wrapper each time that it asks for a schema, field, type or metadata. So each
# C++ object is described by one made-up part, which the walk counts once like any other object.
def schema_part(schema: Any) -> Contents:
    return _once(_address(schema), _schema, schema)


def field_part(field: Any) -> Contents:
    return _once(_address(field), _field, field)


def type_part(data_type: Any) -> Contents | None:
    """None for a type without parameters, of which Arrow has one for the whole process."""
    return None if type(data_type) is pa.DataType else _once(_address(data_type), _type, data_type)


def metadata_part(metadata: Any) -> Contents:
    return _once(_address(metadata), _metadata, metadata)


def _once(address: int | None, describe: Callable[[Any], Contents], wrapper: Any) -> Contents:
    if address is None:
        return replace(describe(wrapper), estimate=_MAY_BE_SHARED)
    if (part := _parts.get(address)) is None:
        part = _parts[address] = describe(wrapper)
    return part


def _schema(schema: Any) -> Contents:
    return Contents(
        indexed={"": list(map(field_part, schema))},
        children={".metadata": _metadata_of(schema)},
        overhead=_INDEXED_BYTES + _INDEX_ENTRY_BYTES * len(schema),
        type="pyarrow.lib.Schema",
    )


def _field(field: Any) -> Contents:
    return Contents(
        children={".type": type_part(field.type), ".metadata": _metadata_of(field)},
        overhead=_FIELD_BYTES + _text_bytes([field.name]),
        type="pyarrow.lib.Field",
    )


def _type(data_type: Any) -> Contents:
    inner = {}
    if isinstance(data_type, pa.BaseExtensionType):
        inner[".storage_type"] = type_part(data_type.storage_type)
    elif isinstance(data_type, pa.DictionaryType):
        inner[".value_type"] = type_part(data_type.value_type)
    fields = [field_part(data_type.field(at)) for at in range(data_type.num_fields)]
    is_struct = isinstance(data_type, pa.StructType)
    return Contents(
        indexed={"": fields} if fields else None,
        children=inner,
        overhead=_INDEXED_BYTES + _INDEX_ENTRY_BYTES * len(fields) if is_struct else _TYPE_BYTES,
        type="pyarrow.lib.DataType",
    )


def _metadata(pairs: Any) -> Contents:
    texts = _text_bytes(pairs.keys()) + _text_bytes(pairs.values())
    size = _METADATA_BYTES + _PAIR_BYTES * len(pairs) + texts
    return Contents(overhead=size, type="pyarrow.lib.KeyValueMetadata")


def _text_bytes(texts: Iterable[str | bytes]) -> int:
    return sum(size + _TEXT_HEADER for size in map(len, texts) if size > _LONGEST_INLINE_TEXT)


def _metadata_of(owner: Any) -> Contents | None:
    """`.metadata` is a copy, so it is asked for only once for each C++ object."""
    route, address = _route_to_metadata(isinstance(owner, pa.Schema)), _address(owner)
    for at in route or ():
        address = words[0] if address and (words := try_words(address + at * WORD, 1)) else None
    if route is None or address is None:
        return _once(None, _metadata, owner.metadata) if owner.metadata else None
    return _once(address, lambda _: _metadata(owner.metadata or {}), owner) if address else None


@functools.cache
def _route_to_metadata(in_schema: bool) -> tuple[int, ...] | None:
    """The words to follow from a C++ schema or field to its metadata, as found on a probe."""
    metadata = pa.KeyValueMetadata({"a": "b"})
    probe = pa.schema([], metadata) if in_schema else pa.field("a", pa.int8(), metadata=metadata)
    wanted, words = _address(metadata), try_words(_address(probe) or 0, _WORDS_SEARCHED) or []
    if not in_schema:
        return (words.index(wanted),) if wanted in words else None
    for at, pointer in enumerate(words):  # a schema keeps its parts behind one pointer
        if wanted in (inner := try_words(pointer, _WORDS_SEARCHED) or []):
            return at, inner.index(wanted)
    return None


def _address(wrapper: Any) -> int | None:
    """A wrapper has a shared pointer to its C++ object, and then the same pointer bare."""
    size = classes.basic_size(classes.native_base(type(wrapper)))
    words = [word_in(wrapper, at) for at in range(OBJECT_HEADER, size, WORD)]
    pairs = zip(words, words[2:], strict=False)
    return next((shared for shared, bare in pairs if shared and shared == bare), None)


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
        fields = try_words(word_in(buffer, offset), _BUFFER_WORDS)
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
        read=partial(_values, column, chunks),
    )


def _values(column: Any, chunks: list[Any]) -> Any:
    """Numbers as an ndarray where that needs no copy, and otherwise the column itself."""
    numbers = _numbers(chunks[0]) if len(chunks) == 1 else None
    return column if numbers is None else numbers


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
