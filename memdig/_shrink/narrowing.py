"""Choosing a narrower float type that a dataset's values fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from h5py import h5t

from .._stores.hdf5 import types
from .._stores.hdf5.dataset import Dataset
from .._stores.hdf5.regions import pieces
from .._values.stats import Array

_FLOATS = (np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64))


@dataclass(frozen=True, kw_only=True)
class Narrowing:
    """`dtype` is None if the type stays. `refusal` says why the type asked for was not used."""

    dtype: np.dtype[Any] | None = None
    max_error: float = 0.0
    refusal: str = ""


def choose_narrowing(dataset: Dataset, target: str | None) -> Narrowing:
    """The narrowest type, from `target` up, in which no value overflows or vanishes."""
    if target is None or dataset.type.get_class() != h5t.FLOAT:
        return Narrowing()
    wide, refusal = np.dtype(types.value_type(dataset.type)), ""
    for dtype in _FLOATS:
        if np.dtype(target).itemsize <= dtype.itemsize < dataset.item_bytes:
            error, problem = _try(dataset, wide, dtype)
            if not problem:
                return Narrowing(dtype=dtype, max_error=error, refusal=refusal)
            refusal = f"{problem} in {dtype}"
    return Narrowing(refusal=refusal)


def fill_value(dataset: Dataset) -> Array | None:
    """A float dataset's own fill value, if it has one."""
    if not dataset.has_fill_value:
        return None
    value = np.zeros(1, types.value_type(dataset.type))
    dataset.plist.get_fill_value(value)
    return value


def _try(dataset: Dataset, wide: np.dtype[Any], dtype: np.dtype[Any]) -> tuple[float, str]:
    largest = 0.0
    fill = fill_value(dataset)
    with np.errstate(all="ignore"):
        if fill is not None and (problem := misfit(fill, fill.astype(dtype))):
            return 0.0, f"the fill value {problem}"
        for values, _ in pieces(dataset, wide):
            values = values.reshape(-1)
            narrowed = values.astype(dtype).astype(wide)
            if problem := misfit(values, narrowed):
                return 0.0, problem
            # fmax passes over the NaN that comes of subtracting infinities or NaNs.
            largest = max(largest, float(np.fmax.reduce(abs(narrowed - values), initial=0)))
    return largest, ""


def misfit(values: Array, narrowed: Array) -> str:
    """Names a value that narrowing destroyed, or is empty if there is none."""
    for verb, lost in (
        ("overflow", np.isinf(narrowed) & np.isfinite(values)),
        ("vanish", (narrowed == 0) & (values != 0)),
    ):
        if lost.any():
            return f"{float(values[lost][0]):.6g} would {verb}"
    return ""
