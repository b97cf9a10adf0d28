"""Small array routines that the graph code shares."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from .codes import Ints, Mask, Nodes, Sizes

K = TypeVar("K")
V = TypeVar("V")

# Long arrays are worked on in pieces this long, so that temporaries stay small and in the cache.
CHUNK = 1 << 15

NO_NODES: Nodes = np.zeros(0, np.int32)


class Memo(dict[K, V], Generic[K, V]):
    """A function's results; `map(memo.__getitem__, keys)` runs at C speed for repeated keys."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function

    def __missing__(self, key: K) -> V:
        value = self[key] = self._function(key)
        return value


def chunked(function: Callable[..., Any], *columns: Any) -> Any:
    """`function(*columns)`, for a function that treats each position on its own."""
    length = len(columns[0])
    if length <= CHUNK:
        return function(*columns)
    for start in range(0, length, CHUNK):
        piece = function(*(column[start : start + CHUNK] for column in columns))
        if not start:
            result = np.empty(length, piece.dtype)
        result[start : start + CHUNK] = piece
    return result


def as_nodes(buffer: Any) -> Nodes:
    return np.frombuffer(buffer, np.int32)


def as_sizes(buffer: Any) -> Sizes:
    return np.frombuffer(buffer, np.int64)


def where(mask: Any) -> Nodes:
    return mask.nonzero()[0].astype(np.int32)  # type: ignore[no-any-return]


def spans(starts: Ints, lengths: Ints) -> Nodes:
    """The ranges from each start, of each length, end to end."""
    ends = lengths.cumsum(dtype=np.int32)
    joined: Nodes = (starts - ends + lengths).astype(np.int32, copy=False).repeat(lengths)
    for start in range(0, len(joined), CHUNK):
        piece = joined[start : start + CHUNK]
        piece += np.arange(start, start + len(piece), dtype=np.int32)
    return joined


def rows_of(offsets: Nodes, nodes: Ints) -> tuple[Nodes, Nodes]:
    """The places of these nodes' entries in a list that `offsets` divides, and their counts."""
    starts = chunked(offsets.take, nodes)
    lengths = chunked(offsets[1:].take, nodes)
    lengths -= starts
    return spans(starts, lengths), lengths


def rows_in_pieces(offsets: Nodes, nodes: Nodes) -> Iterator[tuple[Nodes, Nodes]]:
    """The places that `rows_of` gives, CHUNK at a time, each beside its node's place in `nodes`."""
    starts = offsets.take(nodes)
    lengths = offsets[1:].take(nodes) - starts
    ends = lengths.cumsum(dtype=np.int32)
    for low in range(0, int(ends[-1]) if len(ends) else 0, CHUNK):
        high = min(low + CHUNK, int(ends[-1]))
        first, last = ends.searchsorted(np.array([low, high - 1], np.int32), "right").tolist()
        at = slice(first, last + 1)
        skipped = np.maximum(low - (ends[at] - lengths[at]), 0)
        taken = lengths[at] - skipped - np.maximum(ends[at] - high, 0)
        yield (
            spans(starts[at] + skipped, taken),
            np.arange(first, last + 1, dtype=np.int32).repeat(taken),
        )


def owners_of(offsets: Nodes, places: Ints) -> Nodes:
    """The node that each place belongs to, in a list that `offsets` divides."""
    return (offsets.searchsorted(places, "right") - 1).astype(np.int32)


def sum_by(groups: Ints, values: Ints | None, count: int) -> Sizes:
    """Each group's sum of values, or without values its count. Exact up to 8 PiB a group."""
    if len(groups) <= CHUNK:
        return np.bincount(groups, values, count).astype(np.int64, copy=False)
    step, sums = max(CHUNK, count), np.zeros(count)
    for start in range(0, len(groups), step):
        weights = None if values is None else values[start : start + step]
        sums += np.bincount(groups[start : start + step], weights, count)
    return sums.astype(np.int64)


def run_starts(ordered: Any) -> Nodes:
    """Where each run of equal values begins."""
    return where(_is_first(ordered))


def _is_first(ordered: Any) -> Any:
    is_first = np.empty(len(ordered), bool)
    is_first[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first


def run_lengths(starts: Nodes, total: int) -> Nodes:
    lengths = np.empty_like(starts)
    lengths[:-1], lengths[-1:] = starts[1:], total
    return lengths - starts


def rank_in_run(ordered: Any) -> Nodes:
    """For each value, how many equal ones come just before it."""
    places = np.arange(len(ordered), dtype=np.int32)
    return places - ordered.searchsorted(ordered).astype(np.int32)  # type: ignore[no-any-return]


def distinct(values: Any) -> Any:
    """Like `np.unique`, which is slow to start and, on some versions, slow on many values."""
    ordered = values.copy()
    ordered.sort()
    return ordered[_is_first(ordered)]


def positions_in(ordered: Ints, values: Ints) -> Nodes:
    """Where each value is in a sorted array, or -1."""
    if not len(ordered):
        return np.full(len(values), -1, np.int32)
    places = ordered.searchsorted(values)
    places[ordered.take(places, mode="clip") != values] = -1
    return places.astype(np.int32)


def mix(hashes: Any, values: Any) -> Any:
    """Fold values into unsigned 64-bit hashes, the same way in every process."""
    mixed = values.astype(np.uint64)
    mixed ^= hashes
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    return mixed


def nearest_marked(parents: Nodes, is_marked: Mask) -> Nodes:
    """Each node if it is marked, or else its nearest marked ancestor, or else the root."""
    nearest = np.maximum(parents, 0)
    np.copyto(nearest, np.arange(len(parents), dtype=np.int32), where=is_marked)
    # Parents mostly come first, so each piece finds the pieces before it finished. Every pass at
    # least halves the way that is left.
    is_finished = False
    while not is_finished:
        is_finished = True
        for start in range(0, len(nearest), CHUNK):
            piece = nearest[start : start + CHUNK]
            above = nearest.take(piece)
            if not np.array_equal(above, piece):
                piece[:], is_finished = above, False
    return nearest
