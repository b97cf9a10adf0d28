"""Which chunks of a dataset exist. A chunk's number is its row-major place in the chunk grid."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from h5py import h5s

from .dataset import Dataset
from .files import HDF5_ERRORS


class ChunkIndex:
    def __init__(self, dataset: Dataset) -> None:
        self._id = dataset.id
        self._chunks = dataset.chunks or ()
        self.grid = chunk_grid(dataset.shape or (), self._chunks)
        self._count = self._id.get_num_chunks()

    @property
    def is_full(self) -> bool:
        return bool(self._count == math.prod(self.grid))

    def numbers(self) -> Sequence[int]:
        """The written chunks, in order."""
        if self.is_full:
            return range(self._count)
        limits = self._id.get_space().get_simple_extent_dims(True)
        unlimited = [axis for axis, limit in enumerate(limits) if limit == h5s.UNLIMITED]
        if len(unlimited) == 1 and unlimited != [0]:
            return self._confirmed(unlimited[0], chunk_grid(limits, self._chunks))
        return sorted(_number(cell, self.grid) for cell in self._listed() if self._in_grid(cell))

    def cell(self, number: int) -> list[int]:
        """A chunk's place along each axis of the grid."""
        return _cell(number, self.grid)

    def offset(self, number: int) -> tuple[int, ...]:
        """A chunk's first element."""
        return tuple(at * side for at, side in zip(self.cell(number), self._chunks, strict=True))

    def _listed(self) -> list[tuple[int, ...]]:
        cells = []

        def record(info: Any) -> None:
            offset = info.chunk_offset
            cells.append(tuple(at // side for at, side in zip(offset, self._chunks, strict=True)))

        visit_chunks(self._id, record)
        return cells

    def _confirmed(self, axis: int, largest_grid: tuple[int, ...]) -> list[int]:
        """Newer files index such a dataset with its one unlimited `axis` first, and HDF5 lists
        their chunks without undoing that. So each reading of the list is only a guess to check.
        """
        listed = self._listed()
        swapped = (1, *largest_grid[:axis], *largest_grid[axis + 1 :])

        def guesses() -> Iterator[Sequence[int]]:
            yield from listed
            for cell in listed:
                first, *rest = _cell(_number(cell[axis:], largest_grid[axis:]), swapped)
                yield (*rest[:axis], first, *rest[axis:])

        likely = (_number(cell, self.grid) for cell in guesses() if self._in_grid(cell))
        found: set[int] = set()
        for number in itertools.chain(likely, range(math.prod(self.grid))):
            if len(found) == self._count:
                break
            if number not in found and self._exists(number):
                found.add(number)
        if len(found) < self._count:
            raise OSError("its chunk index is damaged")
        return sorted(found)

    def _exists(self, number: int) -> bool:
        try:
            self._id.read_direct_chunk(self.offset(number))
        except HDF5_ERRORS:
            return False
        return True

    def _in_grid(self, cell: Sequence[int]) -> bool:
        return all(at < count for at, count in zip(cell, self.grid, strict=True))


def visit_chunks(dataset_id: Any, visit: Callable[[Any], None]) -> None:
    """Call `visit` with what the index says of each written chunk."""
    if hasattr(dataset_id, "chunk_iter"):
        dataset_id.chunk_iter(visit)
    else:  # HDF5 before 1.12.3
        for at in range(dataset_id.get_num_chunks()):
            visit(dataset_id.get_chunk_info(at))


def index_bytes(rank: int, chunk_count: int) -> int:
    """About what a chunk index takes: B-tree nodes of 64 entries, a little under full."""
    return (chunk_count // 57 + 1) * (64 * (8 * rank + 24) + 48)


def chunk_grid(shape: Sequence[int], chunks: Sequence[int]) -> tuple[int, ...]:
    """How many chunks there are along each axis."""
    return tuple(-(-length // side) for length, side in zip(shape, chunks, strict=True))


def _number(cell: Sequence[int], grid: Sequence[int]) -> int:
    number = 0
    for at, count in zip(cell, grid, strict=True):
        number = number * count + at
    return number


def _cell(number: int, grid: Sequence[int]) -> list[int]:
    places = []
    for count in reversed(grid[1:]):
        number, at = divmod(number, count)
        places.append(at)
    return [number, *reversed(places)]
