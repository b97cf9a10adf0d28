"""The statistics and value counts of a stored array, gathered in one pass over its pieces."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._base.progress import Progress
from .._model.records import ArrayInfo, FrozenDict
from .._values.small_floats import to_float32
from .._values.stats import Array, RunningStats, blocks, is_numeric
from .plain import plain
from .request import Request

_SHOWN_VALUES = 100
_READ_BYTES = 1 << 20


class Summary:
    """Feed it pieces with `add` while it is `wanted`, then `apply` it to the array's row."""

    def __init__(
        self,
        request: Request,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        *,
        text: bool = False,
        bits_of: str | None = None,
    ) -> None:
        """`text` says that the cells of an object array are all strings.

        With `bits_of`, such as "bfloat16", the pieces hold the bits of that type of small float.
        """
        self._bits_of = bits_of
        self._stats = RunningStats(bits_of) if request.analyze and is_numeric(dtype.base) else None
        countable = len(shape) == 1 and shape[0] > 0 and (text or dtype.kind in "biufSUmM")
        self._counts: Counter[Any] | None = Counter() if request.sample and countable else None
        self._length = math.prod(shape)

    @property
    def wanted(self) -> bool:
        """Whether more pieces could change the answer."""
        return self._stats is not None or self._counts is not None

    def add(self, piece: Array, *, repeats: int = 1) -> None:
        if self._stats is not None:
            self._stats.add(piece, repeats=repeats)
        for block in blocks(piece):
            if self._counts is None:
                return
            values = to_float32(block, self._bits_of) if self._bits_of else block
            self._count(self._counts, values, repeats)

    def add_stream(
        self, read: Callable[[int], bytes], dtype: np.dtype[Any], progress: Progress
    ) -> None:
        """Take all the elements from a stream of their bytes."""
        left = self._length if dtype.itemsize else 0
        while left and self.wanted:
            count = min(left, max(1, _READ_BYTES // dtype.itemsize))
            data = read(count * dtype.itemsize)
            if len(data) < count * dtype.itemsize:
                raise EOFError("its data ends early")
            self.add(np.frombuffer(data, dtype))
            progress.advance(len(data))
            left -= count

    def apply(self, row: ArrayInfo) -> ArrayInfo:
        if self._stats is not None:
            row = replace(row, stats=self._stats.result())
        if self._counts:
            ranked = sorted(self._counts.items(), key=_rank)[:_SHOWN_VALUES]
            row = replace(row, value_counts=FrozenDict(ranked))
        return row

    def _count(self, counts: Counter[Any], block: Array, repeats: int) -> None:
        if (block == block[0]).all():  # much quicker than sorting
            block, repeats = block[:1], repeats * block.size
        values, tallies = np.unique(block, return_counts=True)
        if len(values) ** 2 >= self._length:
            self._counts = None
            return
        for value, tally in zip(plain(values), tallies.tolist(), strict=True):
            # NaNs differ from each other, so one object stands for them all.
            counts[value if value == value else math.nan] += tally * repeats
        if len(counts) ** 2 >= self._length:
            self._counts = None


def _rank(item: tuple[Any, int]) -> tuple[int, bool, Any]:
    value, count = item
    return -count, value != value, value
