"""The values of pandas' blocks and indexes, as a part for each column."""

from dataclasses import replace
from typing import Any

from ..parts import Extent, Part, StoredArray
from .numpy_ import add_cells, cell_extents, cells_of
from .reader import Reader
from .records import Pickled, entries_of, is_a, items_of

_BACKED = "pandas._libs.arrays.__pyx_unpickle_NDArrayBacked"
_NULLABLE = ("IntegerArray", "FloatingArray", "BooleanArray")


def columns(reader: Reader, values: Any, count: int, item_step: str) -> list[Part]:
    """A part for each of the `count` columns in an array or an extension array."""
    inner, dtype = unwrapped(reader, values)
    arrays = [array for value in inner if (array := reader.array(value))]
    if not arrays and count == 1:  # a kind of column that is shown as it was saved
        return [reader.part(values)]
    whole = arrays[0]
    if len(arrays) > 1:  # such as values and a mask
        extents = tuple(extent for array in arrays for extent in array.extents)
        nbytes = sum(array.nbytes for array in arrays)
        whole = replace(whole, nbytes=nbytes, extents=extents, view=None)
    whole = replace(whole, type="pandas.Series", dtype=_dtype_name(values, dtype, whole))
    if whole.shape[:-1] not in ((count,), ()) or (len(whole.shape) == 1 and count != 1):
        raise ValueError("a block does not have as many columns as places")
    cells, length = cells_of(inner[0]), whole.shape[-1]
    parts = []
    for at in range(count):
        which = slice(at * length, (at + 1) * length)
        array = replace(whole, shape=(length,), nbytes=whole.nbytes // count)
        if cells is not None and count > 1:
            for extent in whole.extents[:1]:
                extent.stored = 0  # its columns take these bytes instead
            array = replace(array, extents=cell_extents(reader, cells, which, array.nbytes))
        elif len(whole.shape) == 2 and cells is None:
            array = _column_of(array, at, count)
        parts.append(Part(array.type, array=array, is_rigid=whole.dtype == "category"))
        if cells is not None:
            add_cells(reader, parts[-1], cells.items[which], (length,), item_step)
        reader.add(parts[-1], ".dtype.categories", _categories(dtype))
    return parts


def unwrapped(reader: Reader, values: Any) -> tuple[list[Any], Any]:
    """What an extension array is made of, and its dtype if it saves that."""
    if reader.array(values) is not None:
        return [values], None
    if is_a(values, _BACKED) and not values.state.keys:
        first, second, *_ = items_of(values.state)
        return ([first], second) if reader.array(first) else ([second], first)
    is_plain = values.name.startswith("pandas.") and not values.name.endswith("SparseArray")
    state = entries_of(values.state) if is_plain else {}
    return [value for value in state.values() if reader.array(value)], state.get("_dtype")


def _categories(dtype: Any) -> Any:
    return entries_of(dtype.state).get("categories") if type(dtype) is Pickled else None


def _dtype_name(values: Pickled, dtype: Any, array: StoredArray) -> str:
    kind = dtype.name.rpartition(".")[2] if type(dtype) is Pickled else ""
    if kind == "CategoricalDtype":
        return "category"
    if kind == "StringDtype":
        return "str" if any(type(arg) is float for arg in items_of(dtype.args)) else "string"
    if kind == "DatetimeTZDtype" and (zone := _zone_name(entries_of(dtype.state).get("tz"))):
        return f"{array.dtype[:-1]}, {zone}]"
    if kind == "ArrowDtype":
        return f"{array.dtype}[pyarrow]"
    if values.name.endswith(_NULLABLE):
        return array.dtype.capitalize().replace("Uint", "UInt").replace("Bool", "boolean")
    return array.dtype


def _zone_name(zone: Any) -> str | None:
    first: Any = next(iter(items_of(zone.args)), None)
    if zone.name == "pytz._UTC" or (is_a(first, "datetime.timedelta") and first.args == (0, 0, 0)):
        return "UTC"
    return first if type(first) is str else None


def _column_of(array: StoredArray, at: int, count: int) -> StoredArray:
    """One row of a block, with its share of the block's bytes."""
    (block,), view = array.extents, array.view
    stored = block.stored * (at + 1) // count - block.stored * at // count
    if view is not None:
        lies_together = view.strides[1] == view.dtype.itemsize and not block.is_text
        offset = at * view.strides[0]
        if block.stream is not None and lies_together:
            stored = block.stream.cost(block.start + offset, array.nbytes)
        view = replace(view, shape=array.shape, strides=view.strides[1:], offset=offset)
    if block.stream is None or count == 1:  # a small block's bytes are not yet known
        return replace(array, view=view)
    return replace(array, view=view, extents=(Extent(nbytes=array.nbytes, stored=stored),))
