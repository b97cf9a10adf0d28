"""pandas frames, series and indexes, named by column and not by block.

Public properties fill caches, or run a subclass's code, so this reads private attributes.
"""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from pandas._libs.arrays import NDArrayBacked
from pandas._libs.hashtable import HashTable
from pandas.api.extensions import ExtensionArray

from ..._runtime import ndarrays
from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import (
    attribute_references,
    attribute_steps,
    literal,
    member_references,
)
from .batch import Batch, Batched, Rows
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

_PLAIN = {id(cls) for cls in (dict, list, np.ndarray, slice, tuple)}
_INTERVAL_NODE_BYTES = 1500  # the Cython views of one node of an interval tree
_backing_ndarray = vars(NDArrayBacked)["_ndarray"].__get__


class Column(NamedTuple):
    """A one-dimensional array, or column `at` of a block. pandas 2 may cache a Series of it."""

    values: Any
    at: int
    length: int
    cached: object = None


def _is_arrow(values: object) -> bool:
    chunked = getattr(sys.modules.get("pyarrow.lib"), "ChunkedArray", None)
    return chunked is not None and classes.is_a(values, chunked)


def stored_arrays(values: object) -> list[Any]:
    """The arrays that an extension array is made of."""
    if classes.is_a(values, NDArrayBacked):
        return [_backing_ndarray(values)]
    return arrays_among(instances.attributes(values))


def arrays_among(parts: dict[str, Any]) -> list[Any]:
    positions = gc.get_referents(parts["_sparse_index"]) if "_sparse_index" in parts else []
    return [
        part
        for part in (*parts.values(), *positions)
        if classes.is_a(part, np.ndarray) or classes.is_a(part, ExtensionArray) or _is_arrow(part)
    ]


def _arrow_column(values: object) -> object:
    return next(filter(_is_arrow, stored_arrays(values)), None)


def stored_bytes(values: Any) -> int:
    if classes.is_a(values, np.ndarray):
        return ndarrays.nbytes_of(values)
    return (
        int(values.nbytes) if _is_arrow(values) else sum(map(stored_bytes, stored_arrays(values)))
    )


def dtype_names(arrays: Sequence[Any]) -> list[str]:
    """Spelling a dtype is slow, and most arrays share theirs."""
    spelled: dict[int, tuple[object, str]] = {}
    names = []
    for values in arrays:
        dtype = values.dtype if _is_known(values) else type(values)
        if id(dtype) not in spelled:
            spelled[id(dtype)] = dtype, str(dtype) if _is_known(values) else classes.qualname(dtype)
        names.append(spelled[id(dtype)][1])
    return names


def _is_known(values: object) -> bool:
    """Otherwise its length and dtype are someone else's code."""
    return classes.is_a(values, np.ndarray) or classes.library(type(values)) == "pandas"


def _whole_ndarray(values: Any) -> ndarrays.Array | None:
    """The one ndarray that has the values themselves, if there is one."""
    if classes.is_a(values, np.ndarray):
        return values  # type: ignore[no-any-return]
    if classes.is_a(values, NDArrayBacked) and values.dtype.name != "category":
        return _backing_ndarray(values)  # type: ignore[no-any-return]
    return None


def _data(whole: ndarrays.Array, column: Column) -> ndarrays.Array:
    whole = ndarrays.plain(whole)
    return whole[column.at] if whole.ndim == 2 else whole


def describe_columns(batch: Batch, columns: list[Column], item_step: str) -> None:
    """Make each object of the batch the row of its column."""
    wholes = [_whole_ndarray(column.values) for column in columns]
    backing: list[Any] = list(wholes)
    categories: list[object] = [None] * len(columns)
    for at, (column, whole) in enumerate(zip(columns, wholes, strict=True)):
        if whole is None:
            backing[at] = values = column.values
            if _is_known(values):
                categories[at] = instances.attributes(values.dtype).get("_categories")
        elif ndarrays.dtype_of(whole).kind == "O":
            batch.indexed(item_step, _data(whole, column).tolist(), at)
            owner = ndarrays.memory_owner(whole)
            distinct_bytes = ndarrays.without_repeats(whole).nbytes
            if classes.is_a(owner, np.ndarray) and ndarrays.nbytes_of(owner) == distinct_bytes:
                # Walking the block as well would make every string look shared between the two.
                batch.buffers(*ndarrays.byte_range(owner), "heap", [at])
                backing[at] = None
    batch.children(".dtype.categories", categories)
    batch.all_backing(
        [(part, column.cached) for part, column in zip(backing, columns, strict=True)]
    )
    if not batch.wants_rows:
        return

    def details(at: int) -> Contents:
        if (whole := wholes[at]) is None:
            return Contents(read=lambda: _arrow_column(columns[at].values))
        return Contents(backing=[backing[at]], read=lambda: _data(whole, columns[at]))

    batch.rows = Rows(
        shapes=[(column.length,) for column in columns],
        dtypes=dtype_names([column.values for column in columns]),
        nbytes=[
            stored_bytes(column.values) if whole is None else _data(whole, column).nbytes
            for column, whole in zip(columns, wholes, strict=True)
        ],
        is_view=[False] * len(columns),
        details=details,
    )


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


def _follow_attributes(
    follow: Callable[..., None], objects: list[Any], found: list[dict[str, Any]]
) -> None:
    """`follow` is a method of the objects' batch, and `found` has each one's attributes."""
    if instances.has_slots(cls := type(objects[0])):
        slots = [(*slot, at) for at, obj in enumerate(objects) for slot in member_references(obj)]
        if slots:
            follow(*zip(*slots, strict=True))
    names = list(chain.from_iterable(found))
    distinct = set(names)
    steps = dict(zip(distinct, attribute_steps(cls, distinct), strict=True))
    values = list(chain.from_iterable(map(dict.values, found)))
    follow([steps[name] for name in names], values, _owners(list(map(len, found))))


def _owners(counts: list[int]) -> Any:
    return np.arange(len(counts)).repeat(counts)


def _describe_managers(batch: Batch, managers: list[Any]) -> None:
    """Copy-on-write's bookkeeping is followed, since the views of one block share it."""
    references = [[getattr(block, "refs", None) for block in each.blocks] for each in managers]
    batch.internals(
        [f"._mgr.blocks[{at}].refs" for each in references for at in range(len(each))],
        list(chain.from_iterable(references)),
        _owners(list(map(len, references))),
    )
    sizes: dict[int, int] = {}
    batch.overhead([_scaffolding(*pair, sizes) for pair in zip(managers, references, strict=True)])


def _scaffolding(manager: Any, references: list[Any], sizes: dict[int, int]) -> int:
    """The bytes of a manager and its blocks, without the data and axes that the rows cover.

    `sizes` remembers each class's size, which is 0 for those that are no scaffolding.
    """
    seen = {*map(id, manager.axes), *map(id, references)}
    seen.update([id(block.values) for block in manager.blocks])
    parts, total = [manager], 0
    for part in parts:
        if (key := id(cls := type(part))) in _PLAIN:
            size = sys.getsizeof(part)
        elif key in sizes:
            size = sizes[key]
        else:
            is_internal = ".internals" in classes.module_name(cls)
            size = sizes[key] = instances.own_bytes(part) if is_internal else 0
        if size:
            total += size
            for item in gc.get_referents(part):
                if id(item) not in seen:
                    seen.add(id(item))
                    parts.append(item)
    return total


def _columns(manager: Any, cached: dict[Any, Any]) -> tuple[list[str], list[Column]]:
    """The step to each of a frame's columns, and where it is stored."""
    labels = list(map(literal, _labels(manager.axes[0])))
    uses = Counter(labels)
    series = {literal(label): kept for label, kept in cached.items()}
    columns = {
        place: Column(block.values, at, block.values.shape[-1], series.get(labels[place]))
        for block in manager.blocks
        for at, place in enumerate(block.mgr_locs)
    }
    steps = [
        f"[{label}]" if label is not None and uses[label] == 1 else f".iloc[:, {place}]"
        for place, label in enumerate(labels)
    ]
    return steps, [columns[place] for place in range(len(steps))]


def _frames(batch: Batch) -> None:
    attributes = list(map(instances.attributes, batch.objects))
    managers = [own.pop("_mgr") for own in attributes]
    caches = [own.pop("_item_cache", {}) for own in attributes]
    steps, columns = zip(*map(_columns, managers, caches), strict=True)
    places = _owners(list(map(len, steps)))
    parts = batch.part(list(chain.from_iterable(steps)), "pandas.Series", places)
    describe_columns(parts, list(chain.from_iterable(columns)), ".iloc")
    batch.children(".index", [manager.axes[1] for manager in managers])
    batch.children(".columns", [manager.axes[0] for manager in managers])
    _follow_attributes(batch.children, batch.objects, attributes)
    _describe_managers(batch, managers)


def _series(batch: Batch) -> None:
    attributes = list(map(instances.attributes, batch.objects))
    managers = [own.pop("_mgr") for own in attributes]
    arrays = [manager.blocks[0].values for manager in managers]
    describe_columns(batch, [Column(values, 0, len(values)) for values in arrays], ".iloc")
    batch.children(".index", [manager.axes[0] for manager in managers])
    _follow_attributes(batch.children, batch.objects, attributes)
    _describe_managers(batch, managers)


def _indexes(batch: Batch) -> None:
    attributes = list(map(instances.attributes, batch.objects))
    if "_codes" in attributes[0]:
        batch.one_by_one(_multi_index)
        return
    if "_data" in attributes[0]:  # a range has none
        arrays = [own.pop("_data") for own in attributes]
        describe_columns(batch, [Column(values, 0, len(values)) for values in arrays], "")
    _follow_attributes(batch.internals, batch.objects, attributes)


def _multi_index(index: object) -> Contents:
    parts = instances.attributes(index)
    children = [(f".codes[{at}]", codes) for at, codes in enumerate(parts["_codes"])]
    children += [(f".levels[{at}]", level) for at, level in enumerate(parts["_levels"])]
    # The cached levels are views of those above.
    cache = {k: v for k, v in parts.get("_cache", {}).items() if k != "levels"}
    internals = [*attribute_references(index, without=["_cache"]), *member_references(index)]
    internals += [(f"._cache[{name!r}]", value) for name, value in cache.items()]
    return Contents(children=children, internals=internals, sealed=True)


def _extension_arrays(batch: Batch) -> None:
    cls = type(batch.objects[0])
    if classes.library(cls) != "pandas" or classes.native_base(cls) is not object:
        batch.one_by_one(_extension_array)
        return
    attributes = list(map(instances.attributes, batch.objects))
    stored = list(map(arrays_among, attributes))
    others = [
        {name: part for name, part in own.items() if id(part) not in map(id, parts)}
        for own, parts in zip(attributes, stored, strict=True)
    ]
    _follow_attributes(batch.children, batch.objects, others)
    batch.all_backing(stored)
    if batch.wants_rows:
        batch.rows = Rows(
            shapes=[values.shape for values in batch.objects],
            dtypes=dtype_names(batch.objects),
            nbytes=[sum(map(stored_bytes, parts)) for parts in stored],
            is_view=[False] * len(stored),
            details=lambda at: Contents(backing=stored[at]),
        )


def _extension_array(values: Any) -> Contents:
    if classes.library(type(values)) != "pandas":  # its length and dtype are someone else's code
        return Contents(backing=stored_arrays(values))
    return Contents(
        backing=stored_arrays(values),
        shape=values.shape,
        dtype=str(values.dtype),
        nbytes=stored_bytes(values),
    )


def _engine(engine: Any) -> Contents:
    table = next((p for p in gc.get_referents(engine) if classes.is_a(p, HashTable)), None)
    return Contents(children={".values": engine.values, "<hash table>": table})


def _hash_table(table: Any) -> Contents:
    return Contents(overhead=table.sizeof())


def _interval_node(node: Any) -> Contents:
    """A leaf keeps three 8-byte numbers for each of its intervals, and a branch four."""
    numbers = 3 * node.n_elements if node.is_leaf_node else 4 * node.n_center
    return Contents(overhead=_INTERVAL_NODE_BYTES + 8 * numbers)


ADAPTERS = {
    "pandas._libs.interval.IntervalNode": _interval_node,
    "pandas.DataFrame": Batched(_frames),
    "pandas.Index": Batched(_indexes),
    "pandas.Series": Batched(_series),
    "pandas._libs.hashtable.HashTable": _hash_table,
    "pandas._libs.index.IndexEngine": _engine,
    "pandas.api.extensions.ExtensionArray": Batched(_extension_arrays),
}
