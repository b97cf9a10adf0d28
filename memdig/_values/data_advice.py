"""What an array's values say about how it could be stored in less memory. Reads in blocks."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from .._model.records import Stats
from .stats import Array, blocks

_INTEGERS = tuple(map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "u4")))
_FLOATS = tuple(map(np.dtype, ("f2", "f4", "f8")))
MOST_NONZERO = 0.1


def duplicates(arrays: Mapping[int, Array]) -> Iterator[tuple[int, int]]:
    """The key of each array that repeats an earlier one bit for bit, and that one's key."""
    by_form = defaultdict(list)
    for key, array in arrays.items():
        if not array.dtype.hasobject:
            by_form[array.shape, array.dtype].append(key)
    for keys in by_form.values():
        # The first block tells most arrays apart; a checksum of all, the rest; then it is proved.
        for begin_alike in _split(arrays, keys, 1):
            for alike in _split(arrays, begin_alike, None):
                originals: list[int] = []
                for key in alike:
                    same = (first for first in originals if _equal(arrays[first], arrays[key]))
                    if (original := next(same, None)) is None:
                        originals.append(key)
                    else:
                        yield key, original


def _split(
    arrays: Mapping[int, Array], keys: list[int], most_blocks: int | None
) -> list[list[int]]:
    if len(keys) < 2:
        return []
    by_checksum = defaultdict(list)
    for key in keys:
        checksum = 0
        for block in islice(blocks(arrays[key]), most_blocks):
            checksum = zlib.crc32(block.tobytes(), checksum)
        by_checksum[checksum].append(key)
    return [group for group in by_checksum.values() if len(group) > 1]


def _equal(first: Array, second: Array) -> bool:
    pairs = zip(blocks(first), blocks(second), strict=True)
    return all(one.tobytes() == other.tobytes() for one, other in pairs)


def narrowest_dtype(array: Array, stats: Stats | None) -> np.dtype[Any] | None:
    """The smallest dtype that gives every value back unchanged, if smaller than the array's."""
    for dtype in _candidates(array, stats):
        if dtype.itemsize < array.itemsize and _survives(array, dtype):
            return dtype
    return None


def or_bool(dtype: np.dtype[Any], stats: Stats | None) -> np.dtype[Any]:
    """bool, if an array that fits this dtype has just zeros and ones, and has both."""
    is_flags = dtype.kind in "iu" and stats is not None and (stats.min, stats.max) == (0, 1)
    return np.dtype(bool) if is_flags else dtype


def _candidates(array: Array, stats: Stats | None) -> list[np.dtype[Any]]:
    kind = array.dtype.kind
    if kind in "US":
        longest = max(int(np.char.str_len(block).max()) for block in blocks(array))
        return [np.dtype(f"{kind}{max(longest, 1)}")]
    if kind == "c":
        return [np.dtype("c8")]
    if kind not in "iuf" or stats is None:
        return []
    found = list(_FLOATS) if kind == "f" else []
    if stats.min is not None and stats.max is not None and not (stats.nan_count or stats.inf_count):
        fits = (
            t for t in _INTEGERS if np.iinfo(t).min <= stats.min and stats.max <= np.iinfo(t).max
        )
        found += fits
    return sorted(found, key=lambda dtype: (dtype.itemsize, dtype.kind != kind))


def _survives(array: Array, dtype: np.dtype[Any]) -> bool:
    if array.dtype.kind not in "fc":  # its range or length was checked
        return True
    with np.errstate(all="ignore"):
        for block in blocks(array):
            restored = block.astype(dtype).astype(block.dtype)
            if not np.array_equal(restored, block, equal_nan=True):
                return False
            if dtype.kind in "iu" and (np.signbit(block) != np.signbit(restored)).any():
                return False
    return True


def count_if_sparse(array: Array) -> int | None:
    """How many values are not zero, unless they are too many for a sparse matrix to help."""
    if array.dtype.kind not in "biufc" or array.dtype == np.float16 or not array.ndim:
        return None
    nonzero = 0
    for block in blocks(array):
        nonzero += int(np.count_nonzero(block))
        if nonzero > MOST_NONZERO * array.size:
            return None
    return nonzero
