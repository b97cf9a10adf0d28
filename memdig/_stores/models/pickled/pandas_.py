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
from .numpy_ import cells_of
from .pandas_columns import columns, unwrapped
from .plain_objects import add_state, plain_key
from .reader import UNFAMILIAR, Describer, Reader
from .records import Pickled, entries_of, is_a, items_of, name_of

_MANAGER = ("_mgr", "_data")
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
