"""Arrow's schemas, fields, types and metadata: C++ objects that many tables and arrays can share.

Python gets a new wrapper each time that it asks for one. So each C++ object is described by one
made-up part, which the walk then counts once like any other object.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import pyarrow as pa

from ..._introspect import classes
from ..._introspect.memory import OBJECT_HEADER, WORD, try_words, word_at
from .contents import Contents

# What the C++ objects take, as measured with glibc's malloc.
_FIELD_BYTES, _TYPE_BYTES, _METADATA_BYTES, _PAIR_BYTES = 128, 150, 150, 64
_INDEXED_BYTES, _INDEX_ENTRY_BYTES = 224, 88  # a schema or a struct, with its table of fields
_LONGEST_INLINE_TEXT, _TEXT_HEADER = 15, 16
_WORDS_SEARCHED = 16

_MAY_BE_SHARED = "This pyarrow does not show what its schemas share, so some may count twice."

# By C++ address. An entry lasts as long as the walk, which also keeps that address in use.
_parts: WeakValueDictionary[int, Contents] = WeakValueDictionary()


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
    words = [word_at(id(wrapper) + at) for at in range(OBJECT_HEADER, size, WORD)]
    pairs = zip(words, words[2:], strict=False)
    return next((shared for shared, bare in pairs if shared and shared == bare), None)
