"""Arrow's tables and arrays. The latter hold the text columns of pandas 3."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dtypes import TENSOR_TYPES
from ..parts import Extent, Part, StoredArray, View, checked_counts
from .reader import ArrayReader, Contradiction, Describer, Reader, key_step
from .records import Pickled, is_a, items_of

_ARRAY, _CHUNKED = "pyarrow.lib._restore_array", "pyarrow.lib.chunked_array"
OFFSET_BYTES = {"string": 4, "binary": 4, "large_string": 8, "large_binary": 8}
_FLOATS = {"halffloat": "float16", "float": "float32", "double": "float64"}


def _type_name(datatype: Pickled) -> str:
    if is_a(datatype, "pyarrow.lib.type_for_alias") and type(datatype.args[0]) is str:
        return datatype.args[0]
    return datatype.name.rpartition(".")[2].rstrip("_")


def _buffers(reader: Reader, data: Any, source: Pickled) -> list[Extent | None]:
    """An array's own buffers, of which some may be absent, and then those of its children."""
    _, _, _, _, buffers, children, dictionary = items_of(data)
    reader.count(1 + len(items_of(buffers)))
    found = [b and reader.data(items_of(b.args)[0], source) for b in items_of(buffers)]
    for child in [*items_of(children), *filter(None, [dictionary])]:
        found += _buffers(reader, child, source)
    return found


def _array(reader: Reader, pickled: Pickled) -> StoredArray | None:
    (data,) = items_of(pickled.args)
    if len(items_of(data)) != 7:  # from a version of Arrow that is not known here
        return None
    datatype, length, null_count, offset, *_ = items_of(data)
    (length, offset), name = checked_counts([length, offset]), _type_name(datatype)
    buffers = _buffers(reader, data, pickled)
    extents = tuple(dict.fromkeys(filter(None, buffers)))
    nbytes, view = sum(extent.nbytes for extent in extents), None
    validity = -(-length // 8) if buffers and buffers[0] else 0
    number = TENSOR_TYPES.get(_FLOATS.get(name, name))
    if name in OFFSET_BYTES and buffers[1] and buffers[2]:
        # A slice is saved with all of its parent's text, and is taken to need its share of that.
        saved_length = max(buffers[1].nbytes // OFFSET_BYTES[name] - 1, length, 1)
        text = buffers[2].nbytes * length // saved_length
        nbytes = validity + OFFSET_BYTES[name] * length + text
    elif number and name != "bool" and buffers[1]:
        size = number.numpy.itemsize
        nbytes = validity + length * size
        if (offset + length) * size > buffers[1].nbytes:
            raise Contradiction("it is longer than its data")
        if null_count == 0:
            view = View(
                extent=buffers[1],
                shape=(length,),
                strides=(size,),
                dtype=number.numpy,
                offset=offset * size,
            )
    return StoredArray(
        type="pyarrow.lib.Array",
        shape=(length,),
        dtype=name,
        nbytes=nbytes,
        extents=extents,
        view=view,
    )


def _chunked(reader: Reader, pickled: Pickled) -> StoredArray | None:
    chunks, datatype = items_of(pickled.args)
    reader.count(len(items_of(chunks)))
    arrays = [array for chunk in items_of(chunks) if (array := reader.array(chunk))]
    if len(arrays) < len(items_of(chunks)):
        return None
    return StoredArray(
        type="pyarrow.lib.ChunkedArray",
        shape=(sum(array.shape[0] for array in arrays),),
        dtype=_type_name(datatype),
        nbytes=sum(array.nbytes for array in arrays),
        extents=tuple(dict.fromkeys(extent for array in arrays for extent in array.extents)),
        view=arrays[0].view if len(arrays) == 1 else None,
    )


def _table(reader: Reader, pickled: Pickled, part: Part) -> None:
    columns, schema = items_of(pickled.args)
    names = [items_of(field.args)[0] for field in items_of(items_of(schema.args)[0])]
    part.type = "pyarrow.lib.Table"
    for at, (name, column) in enumerate(zip(names, items_of(columns), strict=True)):
        reader.add(part, key_step(name, at), column)


def strings(array: StoredArray, offsets: bytes, text: bytes) -> Sequence[str]:
    """The values of an array of strings that is no slice, from its two buffers."""
    bounds = np.frombuffer(offsets, f"<i{OFFSET_BYTES[array.dtype]}").tolist()
    if bounds != sorted(bounds) or bounds[0] < 0:
        raise ValueError(bounds)
    return [text[bounds[at] : bounds[at + 1]].decode() for at in range(len(bounds) - 1)]


ARRAYS: dict[str, ArrayReader] = {_ARRAY: _array, _CHUNKED: _chunked}
DESCRIBERS: dict[str, Describer] = {"pyarrow.lib._reconstruct_table": _table}
