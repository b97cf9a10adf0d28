"""The rows of pandas' columns, series and indexes, and the arrays that they are stored in."""

import gc
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pandas._libs.arrays import NDArrayBacked
from pandas.api.extensions import ExtensionArray

from ..._introspect import classes, instances, ndarrays
from .batch import Batch, Rows
from .contents import Contents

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
            return Contents()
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
