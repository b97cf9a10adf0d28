"""Reads the floats that numpy has no type for: bfloat16 and the kinds of float8."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The bits of the fraction, the exponent's bias, and the bytes that mean "not a number".
_FLOAT8 = {
    "float8_e4m3fn": (3, 7, (0x7F, 0xFF)),
    "float8_e4m3fnuz": (3, 8, (0x80,)),
    "float8_e4m3b11fnuz": (3, 11, (0x80,)),
    "float8_e5m2fnuz": (2, 16, (0x80,)),
}
# By the names that torch and ml_dtypes use, the unsigned type that holds one value's bits.
BITS_DTYPES: dict[str, np.dtype[Any]] = {
    "bfloat16": np.dtype(np.uint16),
    **dict.fromkeys([*_FLOAT8, "float8_e5m2", "float8_e8m0fnu"], np.dtype(np.uint8)),
}


def to_float32(bits: NDArray[Any], name: str) -> NDArray[np.float32]:
    """The exact values of unsigned integers that hold the bits of one of `BITS_DTYPES`."""
    if name == "bfloat16":  # the upper half of a float32
        return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return np.asarray(_float8_values(name).take(bits))


@functools.cache
def _float8_values(name: str) -> NDArray[np.float32]:
    """The value of each of the 256 bytes."""
    byte = np.arange(256, dtype=np.int32)
    if name == "float8_e5m2":  # the upper half of a float16
        with np.errstate(invalid="ignore"):
            return (byte << 8).astype(np.uint16).view(np.float16).astype(np.float32)
    if name == "float8_e8m0fnu":  # only an exponent
        return np.append(np.ldexp(1.0, byte[:-1] - 127), np.nan).astype(np.float32)
    fraction_bits, bias, nans = _FLOAT8[name]
    exponent, fraction = np.divmod(byte & 0x7F, 1 << fraction_bits)
    digits = np.where(exponent > 0, fraction + (1 << fraction_bits), fraction).astype(np.float32)
    values: NDArray[np.float32] = np.ldexp(digits, np.maximum(exponent, 1) - bias - fraction_bits)
    values[0x80:] *= -1
    values[list(nans)] = np.nan
    return values
