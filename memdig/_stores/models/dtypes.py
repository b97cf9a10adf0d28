"""The element types of tensors, by the names that torch gives them, and tensors made of those."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._values.small_floats import BITS_DTYPES
from .parts import Extent, Part, StoredArray, View, packed_strides


@dataclass(frozen=True)
class TensorType:
    """`numpy` is a type that its elements can be read as: raw bytes, for want of a better one."""

    name: str
    bits: int
    numpy: np.dtype[Any]

    @property
    def bits_of(self) -> str | None:
        return self.name if self.name in BITS_DTYPES else None


_IN_NUMPY = (
    *("bool", "float16", "float32", "float64", "complex64", "complex128"),
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
)
_OPAQUE_BITS = {
    "float4_e2m1fn": 4,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    **dict.fromkeys(("qint8", "quint8", "quint4x2", "quint2x4", "float4_e2m1fn_x2"), 8),
    **dict.fromkeys(("bits8", "bits1x8", "bits2x4", "bits4x2"), 8),
    **{f"{kind}{bits}": 8 for kind in ("int", "uint") for bits in range(1, 8)},
    "bits16": 16,
    "qint32": 32,
    "complex32": 32,
}
_READABLE = {name: np.dtype(name) for name in _IN_NUMPY} | BITS_DTYPES

TENSOR_TYPES = {
    name: TensorType(name, 8 * dtype.itemsize, dtype.newbyteorder("<"))
    for name, dtype in _READABLE.items()
} | {
    name: TensorType(name, bits, np.dtype(f"V{-(-bits // 8)}"))
    for name, bits in _OPAQUE_BITS.items()
}


def packed_tensor(
    type: str, shape: tuple[int, ...], dtype: str, extent: Extent, *, read_as: str = ""
) -> Part:
    """A tensor that is all of its extent, in C order. `read_as` is torch's name for the dtype."""
    element, view = TENSOR_TYPES.get(read_as or dtype), None
    has_data = extent.stream is not None or extent.content is not None
    if has_data and element is not None and element.bits == 8 * element.numpy.itemsize:
        view = View(
            extent=extent,
            shape=shape,
            strides=packed_strides(shape, element.numpy.itemsize),
            dtype=element.numpy.newbyteorder(">") if extent.is_big_endian else element.numpy,
            bits_of=element.bits_of,
        )
    array = StoredArray(
        type=type,
        shape=shape,
        dtype=dtype,
        nbytes=extent.nbytes,
        extents=(extent,),
        view=view,
        is_tensor=True,
    )
    return Part(type, array=array)
