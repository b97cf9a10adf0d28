"""Which parts of a dataset have been written, as boxes small enough to read."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from h5py import h5s, h5t

from ..._values.stats import Array, slabs
from .chunk_index import ChunkIndex
from .dataset import Box, Dataset, box_shape

BOX_BYTES = 1 << 20
# HDF5 spends several kilobytes on each chunk that one read touches.
MOST_CHUNKS_A_READ = 1024


class Regions:
    """The written parts of a dataset. Every other element has the fill value."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._shape = dataset.shape or ()
        # The numbers of the written chunks, or None if all of the dataset is written.
        self._written: Sequence[int] | None = None
        self._mapped = _mapped_rows(dataset) if dataset.is_virtual and dataset.size else None
        if dataset.chunks:
            self._index = ChunkIndex(dataset)
            if not self._index.is_full:
                self._written = self._index.numbers()
        elif not dataset.size or not (
            dataset.stored_bytes or dataset.is_virtual or dataset.is_external
        ):
            self._written = []

    @property
    def all_written(self) -> bool:
        return self._written is None

    def boxes(self) -> Iterator[Box]:
        """Cover what is written. A box is some whole chunks, or part of one large chunk."""
        limit = max(1, BOX_BYTES // self._dataset.item_bytes)
        for box in self.whole_chunks():
            if self._dataset.chunks and math.prod(self._dataset.chunks) <= limit:
                yield box
                continue
            for slab in slabs(box_shape(box), limit):
                yield part_of(box, slab)

    def whole_chunks(self) -> Iterator[Box]:
        """Cover what is written without cutting a chunk. Unchunked data is one box."""
        chunks = self._dataset.chunks
        if not chunks:
            if self._mapped is not None:
                yield from self._mapped
            elif self.all_written:
                yield tuple(slice(0, side) for side in self._shape)
            return
        if not self._dataset.size:
            return
        most = max(1, min(BOX_BYTES // self._dataset.bytes_of(chunks), MOST_CHUNKS_A_READ))
        cells = slabs(self._index.grid, most) if self._written is None else self._runs(most)
        for box in cells:
            yield scaled(box, chunks, self._shape)

    def unwritten_element(self) -> Box:
        """One element that holds the fill value. Ask only if there is one."""
        chunks = self._dataset.chunks
        if not chunks:
            first = self._mapped[0][0] if self._mapped else None
            row = first.stop if first and not first.start else 0
            corner = [0 if axis else row for axis in range(len(self._shape))]
            return tuple(slice(at, at + 1) for at in corner)
        written = self._written or []
        gap = next((at for at, number in enumerate(written) if at != number), len(written))
        return tuple(slice(at, at + 1) for at in self._index.offset(gap))

    def _runs(self, most: int) -> Iterator[Box]:
        """Join written chunks that are neighbours along the last axis that has several."""
        axis = max((at for at, count in enumerate(self._index.grid) if count > 1), default=0)
        row = self._index.grid[axis]

        def run_of(item: tuple[int, int]) -> tuple[int, int, int]:
            at, number = item
            return number - at, number // row, number % row // most

        for _, run in itertools.groupby(enumerate(self._written or ()), run_of):
            numbers = [number for _, number in run]
            ends = zip(self._index.cell(numbers[0]), self._index.cell(numbers[-1]), strict=True)
            yield tuple(slice(first, last + 1) for first, last in ends)


def _mapped_rows(dataset: Dataset) -> list[Box] | None:
    """The runs of rows that a virtual dataset takes from its sources, or None if any row may be."""
    if not dataset.shape or h5s.UNLIMITED in dataset.space.get_simple_extent_dims(True):
        return None
    spaces = map(dataset.plist.get_virtual_vspace, range(dataset.plist.get_virtual_count()))
    runs: list[slice] = []
    for first, last in sorted(filter(None, (space.get_select_bounds() for space in spaces))):
        start, stop = first[0], min(last[0] + 1, dataset.shape[0])
        if runs and start <= runs[-1].stop:
            runs[-1] = slice(runs[-1].start, max(runs[-1].stop, stop))
        elif start < stop:
            runs.append(slice(start, stop))
    return [(rows, *(slice(0, side) for side in dataset.shape[1:])) for rows in runs]


def part_of(box: Box, slab: Box) -> Box:
    """Where in the dataset a slab of a box lies."""
    return tuple(
        slice(side.start + part.start, side.start + part.stop)
        for side, part in zip(box, slab, strict=True)
    )


def scaled(cells: Box, chunks: Sequence[int], shape: Sequence[int]) -> Box:
    """The elements in a box of chunks."""
    return tuple(
        slice(span.start * side, min(span.stop * side, length))
        for span, side, length in zip(cells, chunks, shape, strict=True)
    )


def pieces(dataset: Dataset, dtype: Any) -> Iterator[tuple[Array, int]]:
    """All of a dataset's values in bounded pieces, each with the number of times it occurs."""
    regions, left = Regions(dataset), dataset.size
    memory_type = h5t.py_create(dtype)
    for box in regions.boxes():
        left -= math.prod(box_shape(box))
        yield dataset.read(box, dtype, memory_type), 1
    if left:
        yield dataset.read(regions.unwritten_element(), dtype, memory_type), left
