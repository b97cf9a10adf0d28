"""Statistics of numbers that arrive in pieces, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from .._model.records import Stats
from .._runtime.ndarrays import byte_range, plain
from .guarded import Guarded, fetched
from .small_floats import to_float32

Array = np.ndarray[Any, np.dtype[Any]]

_BLOCK_BYTES = 1 << 20
_BLOCK_ITEMS = 1 << 17
# Squares of values within 2**±400 neither overflow nor vanish in a float64.
_SAFE_EXPONENT = 400
# A view whose elements overlap is read only if it is small, or repeats its memory few times.
_OVERLAP_ITEMS = 1 << 28
_OVERLAP_FACTOR = 4


def is_numeric(dtype: np.dtype[Any]) -> bool:
    """Whether values of this type have statistics: booleans, integers and real floats."""
    return dtype.kind in "biuf"


def array_stats(
    array: Array, mask: Array | None = None, *, bits_of: str | None = None
) -> Stats | None:
    """Statistics of an array's elements, without those where `mask` is true.

    None if it is not numeric, or is a window that overlaps itself too much to read in good time.
    `bits_of` is as for `RunningStats`.
    """
    array = _without_subclass(array)
    if not is_numeric(array.dtype):
        return None
    running = RunningStats(bits_of)
    if mask is not None:
        if _overlaps_too_much(array):
            return None
        for slab in slabs(array.shape, _BLOCK_ITEMS):
            box: Any = (*slab, ...)
            running.add(fetched(array[box])[~fetched(_without_subclass(mask)[box])])
    elif array.size:
        distinct = _in_memory_order(array)
        if _overlaps_too_much(distinct):
            return None
        running.add(distinct, repeats=array.size // distinct.size)
    return running.result()


def blocks(array: Array) -> Iterator[Array]:
    """The elements in C order, as 1-D pieces of bounded size that may be views.

    Where the pieces end depends only on the shape and the item size.
    """
    array = _without_subclass(array)
    limit = max(1, min(_BLOCK_ITEMS, _BLOCK_BYTES // max(array.itemsize, 1)))
    for slab in slabs(array.shape, limit):
        yield fetched(array[slab] if slab else array).reshape(-1)


def _without_subclass(array: Array) -> Array:
    return array if type(array) is Guarded else plain(array)


def slabs(shape: Sequence[int], limit: int) -> Iterator[tuple[slice, ...]]:
    """Cut a shape, in C order, into boxes of at most `limit` elements."""
    if not shape:
        yield ()
        return
    row = math.prod(shape[1:])
    if not row:
        return
    step = max(1, limit // row)
    for start in range(0, shape[0], step):
        rows = slice(start, min(start + step, shape[0]))
        for rest in slabs(shape[1:], limit):
            yield (rows, *rest)


class RunningStats:
    """Accumulates statistics over any number of arrays of one numeric type.

    Each block is summed about its own mean, and the blocks' sums are joined as exact fractions,
    so neither the number of blocks nor a large offset costs precision.

    With `bits_of`, such as "bfloat16", the arrays hold the bits of that type of small float.
    """

    def __init__(self, bits_of: str | None = None) -> None:
        self._bits_of = bits_of
        self._count = self._nan_count = self._inf_count = 0
        self._low: float = math.inf
        self._high: float = -math.inf
        self._total = Fraction()
        # The variance needs a sum that agrees with `_squares` to the last bit.
        self._centred_total = Fraction()
        self._squares = Fraction()

    def add(self, array: Array, *, repeats: int = 1) -> None:
        """Take in every element of `array`, each `repeats` times."""
        if not repeats:
            return
        is_float = self._bits_of or array.dtype.kind == "f"
        add_block = self._add_floats if is_float else self._add_integers
        with np.errstate(all="ignore"):
            for block in blocks(array):
                add_block(to_float32(block, self._bits_of) if self._bits_of else block, repeats)

    def result(self) -> Stats:
        """The statistics of everything added so far. `std` is the population's."""
        low = high = mean = std = None
        if self._count:
            low, high = self._low, self._high
            mean = min(max(_to_float(self._total / self._count), float(low)), float(high))
            variance = self._squares / self._count - (self._centred_total / self._count) ** 2
            std = 0.0 if low == high else _square_root(variance)
        return Stats(
            min=low,
            max=high,
            mean=mean,
            std=std,
            nan_count=self._nan_count,
            inf_count=self._inf_count,
        )

    def _add_integers(self, block: Array, repeats: int) -> None:
        low, high = int(block.min()), int(block.max())
        self._low, self._high = min(self._low, low), max(self._high, high)
        if low == high:  # long runs of one value are common in masks and padded data
            block, repeats = block[:1], repeats * block.size
        origin = 0
        if max(high, -low) > 1 << 53:  # beyond a float64's digits, so subtract first
            origin = low
            block = block.astype(np.uint64) - np.uint64(low % (1 << 64))
        self._add_moments(block.astype(np.float64), repeats, origin=origin, exponent=0)

    def _add_floats(self, block: Array, repeats: int) -> None:
        values = block.astype(np.longdouble if block.itemsize > 8 else np.float64)
        low, high = values.min(), values.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            nans = int(np.count_nonzero(np.isnan(values)))
            values = values[np.isfinite(values)]
            self._nan_count += nans * repeats
            self._inf_count += (block.size - values.size - nans) * repeats
            if not values.size:
                return
            low, high = values.min(), values.max()
        self._low, self._high = min(self._low, float(low)), max(self._high, float(high))
        exponent = int(np.frexp(max(high, -low))[1])
        if abs(exponent) < _SAFE_EXPONENT:
            exponent = 0
        else:
            np.ldexp(values, -exponent, out=values)
        self._add_moments(values, repeats, origin=0, exponent=exponent)

    def _add_moments(self, values: Array, repeats: int, *, origin: int, exponent: int) -> None:
        """Add the numbers `origin + values * 2**exponent`. This overwrites `values`."""

        def exact(value: Any, power: int = 1) -> Fraction:
            ratio = Fraction(*value.as_integer_ratio())
            return ratio * Fraction(2) ** (exponent * power) if exponent else ratio

        count, total = values.size, values.sum()
        mean = total / count
        values -= mean
        centre, residue = origin + exact(mean), exact(values.sum())
        spread = exact(np.square(values, out=values).sum(), 2)
        self._count += repeats * count
        self._total += repeats * (origin * count + exact(total))
        self._centred_total += repeats * (centre * count + residue)
        self._squares += repeats * (spread + centre * (centre * count + 2 * residue))


def _in_memory_order(array: Array) -> Array:
    """Drop the axes that only repeat, and order the rest so that memory is read front to back."""
    steps = tuple(slice(None, None, -1 if s < 0 else 1) if s else 0 for s in array.strides)
    distinct = array[(*steps, ...)]
    return distinct.transpose(sorted(range(distinct.ndim), key=lambda at: -distinct.strides[at]))


def _overlaps_too_much(array: Array) -> bool:
    return array.size > _OVERLAP_ITEMS and array.nbytes > _OVERLAP_FACTOR * byte_range(array)[1]


def _to_float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:  # only long doubles get here
        return math.inf if value > 0 else -math.inf


def _square_root(value: Fraction) -> float:
    if value <= 0:
        return 0.0
    scale = Fraction(2) ** ((value.numerator.bit_length() - value.denominator.bit_length()) // 2)
    return _to_float(Fraction(math.sqrt(value / scale**2)) * scale)
