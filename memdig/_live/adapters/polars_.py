"""polars frames, series and expressions. Lazy frames are left to the rule for unknown handles."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..._introspect import instances
from ..._introspect.ndarrays import Array
from .arrow_stream import exported_buffers
from .contents import Contents
from .formula import UNKNOWN, Formula, each
from .native import ndarray_over

_LOWER_BOUND = "polars does not show whether a column is a slice, so this is a lower bound."
# How an expression prints a series, values that it leaves out, a function and a very long text.
_HOLDS_DATA = re.compile(r'Series|…|\.\.\.|python_udf|"[^"]{4096}')
_BYTES_A_CHARACTER = 16
_HANDLES = ("_pyexpr", "_pyselector", "_then", "_chained_then")


def _column(native: Any) -> Contents:
    series = pl.Series._from_pyseries(native)
    dtype = series.dtype
    if dtype == pl.Object:
        return Contents(unmeasured="Its Python objects are held by Rust code.", sealed=True)
    # Exporting a categorical column would build its dictionary; its codes are what it holds.
    buffers = exported_buffers(series.to_physical())
    is_plain = (dtype.is_integer() or dtype.is_float()) and len(buffers) == 1
    name = (
        str(dtype).lower() if dtype.is_numeric() or dtype == pl.String else str(dtype.base_type())
    )
    return Contents(
        buffers=buffers,
        sealed=True,
        type="polars.Series",
        shape=(len(series),),
        dtype=name,
        nbytes=sum(size for _, size, _ in buffers),
        read=partial(_numbers, series, buffers[0], name) if is_plain else None,
    )


def _numbers(series: Any, buffer: Any, name: str) -> Array:
    address, size, _ = buffer
    dtype = np.dtype(name)
    return ndarray_over(series, address + size - len(series) * dtype.itemsize, [len(series)], dtype)


def _series(series: object) -> Contents:
    return replace(_column(instances.attributes(series)["_s"]), estimate=_LOWER_BOUND)


def _frame(frame: object) -> Contents:
    parts = instances.attributes(frame)
    columns = {f"[{column.name()!r}]": _column(column) for column in parts.pop("_df").get_columns()}
    return Contents(children={**columns, **parts}, estimate=_LOWER_BOUND, sealed=True)


def _expression(expression: Any) -> int:
    """polars has an allocator of its own, so a look cannot show that an expression is small."""
    text = expression._pyexpr.to_str()
    return UNKNOWN if _HOLDS_DATA.search(text) else _BYTES_A_CHARACTER * len(text)


def _categories(categories: object) -> Contents:
    return Contents(estimate="The texts that polars keeps for it are not counted.", sealed=True)


FORMULAS = {"polars.Expr": Formula(each(_expression), holds=_HANDLES)}
ADAPTERS = {"polars.Categories": _categories, "polars.DataFrame": _frame, "polars.Series": _series}
