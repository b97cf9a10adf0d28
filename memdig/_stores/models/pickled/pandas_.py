"""pandas' frames, series and indexes, with a row for each column as in `dig`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...._runtime.cpython.references import literal
from ..contents import whole_content
from ..parts import Extent, Part, StoredArray
from . import pyarrow_
from .numpy_ import add_cells, cell_extents, cells_of
from .reader import SMALLEST_EXTRA, UNFAMILIAR, Describer, Reader, add_state, plain_key
from .records import Pickled, entries_of, is_a, items_of, name_of

_MANAGER = ("_mgr", "_data")
_BACKED = "pandas._libs.arrays.__pyx_unpickle_NDArrayBacked"
_NULLABLE = ("IntegerArray", "FloatingArray", "BooleanArray")
_LONGEST_LABELS = 1 << 26
_MOST_REREADS = 16


def _blocks_and_axes(pickled: Pickled) -> tuple[list[Sequence[Any]], Sequence[Any]]:
    """Each block is its values and the places of its columns."""
    state = entries_of(pickled.state)
    manager = state.get("_mgr") or state["_data"]
    if manager.state is None:
        blocks, axes = items_of(manager.args)[:2]
        return [items_of(block.args)[:2] for block in items_of(blocks)], items_of(axes)
    saved = entries_of(entries_of(items_of(manager.state)[3])["0.14.1"])
    entries = map(entries_of, items_of(saved["blocks"]))
    return [(block["values"], block["mgr_locs"]) for block in entries], items_of(saved["axes"])


def _frame(reader: Reader, pickled: Pickled, part: Part) -> None:
    blocks, (names, index) = _blocks_and_axes(pickled)
    rows: dict[int, Part] = {}
    for values, placement in blocks:
        places = _places(reader, placement)
        reader.count(len(places))
        rows.update(zip(places, columns(reader, values, len(places), ".iloc"), strict=True))
    try:
        labels = [literal(label) for label in _labels(reader, names, len(rows))]
    except UNFAMILIAR:  # such as dates, which have no literal
        labels = []
    uses = Counter(labels)
    for place, row in sorted(rows.items()):
        label = labels[place] if place < len(labels) else None
        is_unique = label is not None and uses[label] == 1
        part.members.append((f"[{label}]" if is_unique else f".iloc[:, {place}]", row))
    reader.add(part, ".index", index)
    reader.add(part, ".columns", names)
    add_state(reader, part, pickled.state, without=_MANAGER)


def _series(reader: Reader, pickled: Pickled, part: Part) -> None:
    ((values, _),), (index,) = _blocks_and_axes(pickled)
    _become_column(reader, part, values, ".iloc")
    reader.add(part, ".index", index)
    # pandas saves a series' index a second time, as its block's labels, and drops that on loading.
    state = entries_of(pickled.state)
    if (saved := (state.get("_mgr") or state["_data"]).state) is not None:
        for labels in items_of(items_of(saved)[2]):
            if labels is not index and reader.saved_bytes(labels) >= SMALLEST_EXTRA:
                reader.add(part, "<index copy>", labels)
    add_state(reader, part, pickled.state, without=_MANAGER)


def _index(reader: Reader, pickled: Pickled, part: Part) -> None:
    cls, state = items_of(pickled.args)
    part.type = name_of(cls)
    if "data" in entries_of(state):
        _become_column(reader, part, entries_of(state)["data"], "")
    add_state(reader, part, state, without=("data",))
    part.is_rigid = True


def _become_column(reader: Reader, part: Part, values: Any, item_step: str) -> None:
    (column,) = columns(reader, values, 1, item_step)
    if column.array is None:
        part.members.append((".array", column))
    else:
        part.array, part.is_rigid = replace(column.array, type=part.type), column.is_rigid
        part.members += column.members


def _places(reader: Reader, placement: Any) -> Sequence[int]:
    if not is_a(placement, "slice"):
        return _numbers(reader, reader.array(placement), "iu")
    start, stop, step = items_of(placement.args)
    return range(start, -1 if stop is None else stop, step)


def _labels(reader: Reader, index: Pickled, count: int) -> Sequence[Any]:
    """The first `count` values of an index."""
    state = entries_of(items_of(index.args)[1])
    if "start" in state:
        return range(state["start"], state["stop"], state["step"])[:count]
    if "codes" in state:
        codes = [_numbers(reader, reader.array(each), "i") for each in items_of(state["codes"])]
        pairs = zip(items_of(state["levels"]), codes, strict=True)
        levels = [(_labels(reader, level, max(at) + 1), at) for level, at in pairs]
        values = ([level[code] if code >= 0 else np.nan for code in at] for level, at in levels)
        return list(zip(*values, strict=True))
    (values,), dtype = unwrapped(reader, state["data"])
    if (cells := cells_of(values)) is not None:
        return list(map(plain_key, cells.items[:count]))
    array = reader.array(values)
    if array is not None and array.dtype in pyarrow_.OFFSET_BYTES:
        offsets, text = (_content(reader, extent) for extent in array.extents)
        if len(names := pyarrow_.strings(array, offsets, text)) == array.shape[0]:
            return names
    if dtype is not None:
        raise TypeError(dtype)
    return _numbers(reader, array, "biuf")


def _numbers(reader: Reader, array: StoredArray | None, kinds: str) -> list[Any]:
    if array is None or array.view is None or array.view.dtype.kind not in kinds:
        raise TypeError(array)
    numbers: list[Any] = np.frombuffer(
        _content(reader, array.view.extent), array.view.dtype
    ).tolist()
    return numbers


def _content(reader: Reader, extent: Extent) -> bytes:
    """Going back in a compressed file means expanding it again, so that is done few times."""
    reader.rereads += extent.content is None and reader.stream.codec is not None
    if extent.content is None and (
        extent.nbytes > _LONGEST_LABELS or reader.rereads > _MOST_REREADS
    ):
        raise ValueError(extent)
    return whole_content(extent)


DESCRIBERS: dict[str, Describer] = {
    "pandas.DataFrame": _frame,
    "pandas.core.frame.DataFrame": _frame,
    "pandas.Series": _series,
    "pandas.core.series.Series": _series,
    "pandas.core.indexes.base._new_Index": _index,
    "pandas.core.indexes.datetimes._new_DatetimeIndex": _index,
}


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
