"""A pickled dtype, made again from checked pieces. numpy's own `__setstate__` trusts its input."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._values.small_floats import BITS_DTYPES
from .. import limits
from ..parts import checked_counts
from .records import Named, Pickled, entries_of, is_a, items_of

_TYPE_CODE = re.compile(r"[biufcmMOSUV][0-9]{1,10}")
_STRING_BYTES = 16


@dataclass(frozen=True, kw_only=True)
class Dtype:
    """`numpy` is None for a type that only its own library can read."""

    name: str
    itemsize: int
    numpy: np.dtype[Any] | None = None
    bits_of: str | None = None
    has_objects: bool = False
    field_count: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return () if self.numpy is None else self.numpy.names or ()


def dtype_of(pickled: Any) -> Dtype:
    """Raises TypeError, ValueError or LookupError if it is damaged."""
    if is_a(pickled, "numpy.core._internal._convert_to_stringdtype_kwargs"):
        return Dtype(name="StringDType()", itemsize=_STRING_BYTES, has_objects=True)
    if not is_a(pickled, "numpy.dtype"):
        raise TypeError("an array has no dtype")
    if pickled.meaning is None:
        pickled.meaning = _read(pickled)
    found: Dtype = pickled.meaning
    return found


def _read(pickled: Pickled) -> Dtype:
    code = items_of(pickled.args)[0]
    _, order, subarray, names, fields, itemsize, *rest = items_of(pickled.state)
    if order not in ("<", ">", "|", "="):
        raise ValueError("a dtype has no byte order")
    if names is not None:
        return _record(items_of(names), entries_of(fields), itemsize, code)
    if subarray is not None:
        base, shape = items_of(subarray)
        inner = dtype_of(base)
        sides = checked_counts([shape] if type(shape) is int else items_of(shape))
        return _known(np.dtype((_or_bytes(inner), sides)), inner.field_count)
    if type(code) is Named:  # such as ml_dtypes.bfloat16
        name = code.name.rpartition(".")[2]
        bits = BITS_DTYPES.get(name)
        size = checked_counts([itemsize])[0] if bits is None else bits.itemsize
        return Dtype(name=name, itemsize=size, numpy=bits, bits_of=bits and name)
    if not _TYPE_CODE.fullmatch(code):
        raise TypeError("a dtype is unknown")
    if code[0] in "mM":
        unit, count = items_of(items_of(rest[-1])[1])[:2]
        unit = unit.decode() if type(unit) is bytes else unit
        if type(count) is not int or not re.fullmatch("[A-Za-z]+", unit) or not 0 < count < 1 << 31:
            raise ValueError("a unit of time is unknown")
        code += "" if unit == "generic" else f"[{count}{unit}]"
    try:
        return _known(np.dtype("O" if code[0] == "O" else order + code))
    except TypeError:
        if code not in ("f12", "f16", "c24", "c32"):
            raise
        return Dtype(name=code, itemsize=int(code[1:]))  # another machine's long double


def _record(names: Any, fields: dict[str, Any], itemsize: int, code: Any) -> Dtype:
    pairs = [items_of(fields[name])[:2] for name in names]
    inner = [dtype_of(dtype) for dtype, _ in pairs]
    count = sum(dtype.field_count + 1 for dtype in inner)
    if count > limits.DTYPE_FIELDS:
        raise limits.exceeded(limits.DTYPE_FIELDS, "fields in a dtype")
    size, *offsets = (checked_counts([n])[0] for n in (itemsize, *(at for _, at in pairs)))
    if max([size, *offsets]) >= 1 << 31:
        raise ValueError("a record is too large")
    formats = list(map(_or_bytes, inner))
    layout: Any = {"names": list(names), "formats": formats, "offsets": offsets, "itemsize": size}
    is_record = type(code) is Named and code.name == "numpy.record"
    return _known(np.dtype((np.record, layout) if is_record else layout), count)


def _or_bytes(dtype: Dtype) -> np.dtype[Any]:
    return np.dtype(f"V{dtype.itemsize}") if dtype.numpy is None else dtype.numpy


def _known(dtype: np.dtype[Any], field_count: int = 0) -> Dtype:
    return Dtype(
        name=str(dtype),
        itemsize=dtype.itemsize,
        numpy=dtype,
        has_objects=dtype.hasobject,
        field_count=field_count,
    )
