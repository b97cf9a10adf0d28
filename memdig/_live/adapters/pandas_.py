"""pandas frames, series and indexes, named by column and not by block.

Public properties fill caches, or run a subclass's code, so this reads private attributes.
"""

import gc
import sys
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ..._introspect import classes, instances, ndarrays
from ..._introspect.references import attribute_references, literal
from .contents import Contents

SMALL = tuple(
    f"pandas.{name}"
    for name in (
        "_libs.arrays.", "_libs.index.", "_libs.indexing.", "_libs.internals.", "_libs.lib.",
        "_libs.missing.", "_libs.properties.", "_libs.sparse.", "_libs.tslibs.",
        "_libs.interval.Interval", "Interval", "NaT", "Period", "Time", "api.typing.",
        "offsets.", "tseries.",
    )
)  # fmt: skip

_PLAIN = (dict, list, slice, tuple)
_INTERVAL_NODE_BYTES = 1500  # the Cython views of one node of an interval tree


def _is_from(obj: object, library: str, *names: str) -> bool:
    return any(
        classes.qualname(cls) in names and classes.library(cls) == library
        for cls in classes.mro(type(obj))
    )


def _stored_arrays(values: object) -> list[Any]:
    """The arrays that an extension array is made of."""
    if _is_from(values, "pandas", "NDArrayBacked"):
        return [classes.lookup(type(values), "_ndarray").__get__(values)]
    parts = instances.attributes(values)
    positions = gc.get_referents(parts["_sparse_index"]) if "_sparse_index" in parts else []
    return [
        part
        for part in (*parts.values(), *positions)
        if classes.is_a(part, np.ndarray)
        or _is_from(part, "pandas", "ExtensionArray")
        or _is_from(part, "pyarrow", "ChunkedArray")
    ]


def _nbytes(values: Any) -> int:
    if classes.is_a(values, np.ndarray):
        return ndarrays.nbytes_of(values)
    if _is_from(values, "pyarrow", "ChunkedArray"):
        return int(values.nbytes)
    return sum(map(_nbytes, _stored_arrays(values)))


def _column(values: Any, at: int, length: int, item_step: str) -> Contents:
    """The row for a one-dimensional array, or for column `at` of a block."""
    is_known = classes.is_a(values, np.ndarray) or classes.library(type(values)) == "pandas"
    dtype = str(values.dtype) if is_known else classes.qualname(type(values))
    whole = values
    if _is_from(values, "pandas", "NDArrayBacked") and dtype != "category":
        [whole] = _stored_arrays(values)
    if not classes.is_a(whole, np.ndarray):
        categories = instances.attributes(values.dtype).get("_categories") if is_known else None
        return Contents(
            children={".dtype.categories": categories},
            backing=[values],
            shape=(length,),
            dtype=dtype,
            nbytes=_nbytes(values),
        )
    data = ndarrays.plain(whole)[at] if whole.ndim == 2 else ndarrays.plain(whole)
    row = Contents(
        backing=[whole], shape=(length,), dtype=dtype, nbytes=data.nbytes, read=lambda: data
    )
    if data.dtype.kind != "O":
        return row
    owner = ndarrays.memory_owner(whole)
    row = replace(row, indexed={item_step: data.tolist()})
    if classes.is_a(owner, np.ndarray) and ndarrays.nbytes_of(owner) == _distinct_bytes(whole):
        # Walking the block as well would make every string look shared between the two.
        return replace(row, backing=[], buffers=[(*ndarrays.byte_range(owner), "heap")])
    return row


def _distinct_bytes(values: ndarrays.Array) -> int:
    return ndarrays.without_repeats(values).nbytes


def _labels(index: Any) -> list[Any]:
    parts = instances.attributes(index)
    if "_range" in parts:
        return list(parts["_range"])
    if "_codes" not in parts:
        return list(parts["_data"].tolist())
    missing = object()  # code -1
    levels = [[*_labels(level), missing] for level in parts["_levels"]]
    pairs = zip(levels, parts["_codes"], strict=True)
    return list(zip(*([level[code] for code in codes] for level, codes in pairs), strict=True))


def _references(manager: Any) -> list[tuple[str, object]]:
    """Copy-on-write's bookkeeping, which views of one block share."""
    return [(f"._mgr.blocks[{at}].refs", block.refs) for at, block in enumerate(manager.blocks)]


def _scaffolding(manager: Any) -> int:
    """The bytes of a manager and its blocks, without the data and axes that the rows cover."""
    held = [*manager.axes, *(part for b in manager.blocks for part in (b.values, b.refs))]
    seen, parts, size = set(map(id, held)), [manager], 0
    for part in parts:
        if type(part) is np.ndarray:
            size += sys.getsizeof(part)
        elif type(part) in _PLAIN or ".internals" in classes.module_name(type(part)):
            size += sys.getsizeof(part) if type(part) in _PLAIN else instances.own_bytes(part)
            fresh = {id(item): item for item in gc.get_referents(part) if id(item) not in seen}
            seen.update(fresh)
            parts += (item for item in fresh.values() if not classes.is_a(item, type))
    return size


def _frame(frame: object) -> Contents:
    parts = instances.attributes(frame)
    manager, cached = parts["_mgr"], parts.get("_item_cache", {})
    columns, index = manager.axes
    labels = list(map(literal, _labels(columns)))
    uses = Counter(labels)
    series = {literal(label): kept for label, kept in cached.items()}
    rows = {}
    for block in manager.blocks:
        for at, place in enumerate(block.mgr_locs):
            row = _column(block.values, at, block.values.shape[-1], ".iloc")
            # pandas 2 keeps the Series that it has handed out.
            backing = [*row.backing, series.get(labels[place])]
            rows[place] = replace(row, backing=backing, type="pandas.Series")
    steps = [
        f"[{label}]" if label is not None and uses[label] == 1 else f".iloc[:, {place}]"
        for place, label in enumerate(labels)
    ]
    return Contents(
        children=[
            *((steps[place], rows[place]) for place in sorted(rows)),
            (".index", index),
            (".columns", columns),
            *attribute_references(frame, without=["_mgr", "_item_cache"]),
        ],
        internals=_references(manager),
        overhead=_scaffolding(manager),
        sealed=True,
    )


def _series(series: object) -> Contents:
    manager = instances.attributes(series)["_mgr"]
    values = manager.blocks[0].values
    row = _column(values, 0, len(values), ".iloc")
    return replace(
        row,
        children=[
            *row.children,
            (".index", manager.axes[0]),
            *attribute_references(series, without=["_mgr"]),
        ],
        internals=_references(manager),
        overhead=_scaffolding(manager),
        sealed=True,
    )


def _index(index: object) -> Contents:
    parts = instances.attributes(index)
    internals = attribute_references(index, without=["_data"])
    if "_codes" in parts:
        children = [(f".codes[{at}]", codes) for at, codes in enumerate(parts["_codes"])]
        children += [(f".levels[{at}]", level) for at, level in enumerate(parts["_levels"])]
        # The cached levels are views of those above.
        cache = {k: v for k, v in parts.get("_cache", {}).items() if k != "levels"}
        internals = attribute_references(index, without=["_cache"])
        internals += [(f"._cache[{name!r}]", value) for name, value in cache.items()]
        return Contents(children=children, internals=internals, sealed=True)
    if "_data" not in parts:  # a range
        return Contents(internals=internals, sealed=True)
    row = _column(parts["_data"], 0, len(parts["_data"]), "")
    return replace(row, internals=internals, sealed=True)


def _extension_array(values: Any) -> Contents:
    if classes.library(type(values)) != "pandas":  # its length and dtype are someone else's code
        return Contents(backing=_stored_arrays(values))
    return Contents(
        backing=_stored_arrays(values),
        shape=values.shape,
        dtype=str(values.dtype),
        nbytes=_nbytes(values),
    )


def _engine(engine: Any) -> Contents:
    table = next((p for p in gc.get_referents(engine) if _is_from(p, "pandas", "HashTable")), None)
    return Contents(children={".values": engine.values, "<hash table>": table})


def _hash_table(table: Any) -> Contents:
    return Contents(overhead=table.sizeof())


def _interval_node(node: Any) -> Contents:
    """A leaf keeps three 8-byte numbers for each of its intervals, and a branch four."""
    numbers = 3 * node.n_elements if node.is_leaf_node else 4 * node.n_center
    return Contents(overhead=_INTERVAL_NODE_BYTES + 8 * numbers)


ADAPTERS = {
    "pandas._libs.interval.IntervalNode": _interval_node,
    "pandas.DataFrame": _frame,
    "pandas.Index": _index,
    "pandas.Series": _series,
    "pandas._libs.hashtable.HashTable": _hash_table,
    "pandas._libs.index.IndexEngine": _engine,
    "pandas.api.extensions.ExtensionArray": _extension_array,
}
