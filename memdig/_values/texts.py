"""Counts the distinct values in a column of text, a block at a time."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._runtime.cpython import classes

_BLOCK_ITEMS = 1 << 16
_MOST_DISTINCT = 1 << 17
_FEWEST_REPEATS = 4
_ARROW_TEXT = ("string", "large_string", "string_view")
_MISSING = ("NoneType", "NAType", "NaTType")


class Texts(NamedTuple):
    """`object_bytes` is what the column's Python strings take, if it has any."""

    distinct: set[str]
    object_bytes: int


def repeated_texts(column: Any) -> Texts | None:
    """For an object array or an Arrow column, if it is all text or missing, and repeats itself."""
    is_in_objects = type(column) is np.ndarray and column.dtype.kind == "O" and column.ndim == 1
    is_in_arrow = classes.library(type(column)) == "pyarrow" and str(column.type) in _ARROW_TEXT
    if not (is_in_objects or is_in_arrow):
        return None
    most = min(len(column) // _FEWEST_REPEATS, _MOST_DISTINCT)
    distinct: set[str] = set()
    object_bytes = 0
    for block in _object_blocks(column) if is_in_objects else _arrow_blocks(column):
        texts = [value for value in block if type(value) is str]
        if len(texts) < len(block) and not all(type(v) is str or _is_missing(v) for v in block):
            return None
        distinct.update(texts)
        if len(distinct) > most:
            return None
        object_bytes += sum(map(str.__sizeof__, texts)) if is_in_objects else 0
    return Texts(distinct, object_bytes) if distinct else None


def _object_blocks(column: Any) -> Iterator[list[object]]:
    """Each object of a block once, told apart by address, since hashing would run its code."""
    for start in range(0, len(column), _BLOCK_ITEMS):
        block = column[start : start + _BLOCK_ITEMS].tolist()
        yield list(dict(zip(map(id, block), block, strict=True)).values())


def _arrow_blocks(column: Any) -> Iterator[list[object]]:
    # `unique` is much quicker, but would import this module into the program.
    may_compute = "pyarrow.compute" in sys.modules
    for start in range(0, len(column), _BLOCK_ITEMS):
        block = column.slice(start, _BLOCK_ITEMS)
        yield (block.unique() if may_compute else block).to_pylist()


def _is_missing(value: object) -> bool:
    return value != value if type(value) is float else classes.qualname(type(value)) in _MISSING
