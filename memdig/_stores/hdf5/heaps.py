"""A file's global heaps, the blocks in which HDF5 keeps variable-length data.

Nothing lists them, so they are looked for between the datasets.
"""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

import h5py

from . import types
from .chunk_index import visit_chunks
from .dataset import Dataset
from .files import HDF5_ERRORS
from .places import Places
from .walk import Entry

_SIGNATURE = b"GCOL\x01\x00\x00\x00"
_SMALLEST_HEAP = 4096
_HEADER_BYTES = 16  # of a heap, and of each object in it
_BLOCK_BYTES = 1 << 18
# These keep a scan quick, however large the file.
_MOST_SEARCHED_BYTES = 64 << 20
_MOST_CHECKED_BYTES = 16 << 20

_Range = tuple[int, int]


class GlobalHeaps:
    """Searches the file on first use. `entries` are its links."""

    def __init__(self, file: h5py.File, places: Places, entries: Sequence[Entry]) -> None:
        self._file, self._places, self._entries = file, places, entries
        self._length_size: int = file.id.get_create_plist().get_sizes()[1]
        self._datasets_use_heaps = False

    def most_bytes(self) -> int:
        """What the heaps take. Where the search gave up, only datasets are taken to need any."""
        heaps, unsearched = self._search
        return sum(end - start for start, end in heaps) + (
            unsearched if self._datasets_use_heaps else 0
        )

    def require_sound(self, type_id: Any) -> None:
        """Raise OSError if reading values of this type could make HDF5 loop for ever."""
        if types.element(type_id).uses_heaps and (at := self._endless_heap) is not None:
            raise OSError(f"the heap of variable-length data at byte {at:,} is damaged")

    @functools.cached_property
    def _search(self) -> tuple[list[_Range], int]:
        """The heaps found, and the bytes that were left unsearched."""
        heaps, unsearched = [], 0
        allowed = _MOST_SEARCHED_BYTES + sum(entry.overhead.total_bytes for entry in self._entries)
        with open(self._file.filename, "rb") as stream:
            for at, end in self._gaps():
                while at < end and allowed > 0:
                    if size := self._heap_at(stream, at, end):
                        heaps.append((at, at + size))
                        allowed -= _SMALLEST_HEAP
                    else:
                        size = 1 + _distance_to_signature(stream, at + 1, end)
                        allowed -= max(size, _SMALLEST_HEAP)
                    at += size
                unsearched += end - at
        return heaps, unsearched

    @functools.cached_property
    def _endless_heap(self) -> int | None:
        allowed = _MOST_CHECKED_BYTES
        with open(self._file.filename, "rb") as stream:
            for start, end in self._search[0]:
                if end - start <= allowed:
                    allowed -= end - start
                    stream.seek(start)
                    if _is_endless(stream.read(end - start), self._length_size):
                        return start
        return None

    def _heap_at(self, stream: IO[bytes], at: int, end: int) -> int:
        """The size of the heap that starts there, or 0."""
        stream.seek(at)
        if stream.read(len(_SIGNATURE)) != _SIGNATURE:
            return 0
        return min(int.from_bytes(stream.read(self._length_size), "little"), end - at)

    def _gaps(self) -> Iterator[_Range]:
        """The ranges between the datasets' values that have room for a heap."""
        at, size = self._file.userblock_size, os.path.getsize(self._file.filename)
        taken = [(size, size)]
        for entry in self._entries:
            if entry.kind == "dataset":
                with contextlib.suppress(*HDF5_ERRORS):
                    dataset = Dataset(*self._places.of(entry.name))
                    self._datasets_use_heaps |= dataset.element.uses_heaps
                    taken += _values_of(dataset, user_block=at)
        for start, end in sorted(taken):
            if at + _SMALLEST_HEAP <= start <= size:
                yield at, start
            at = max(at, end)


def _values_of(dataset: Dataset, user_block: int) -> list[_Range]:
    """Ranges of the file that hold this dataset's values, and no heap."""
    if not dataset.chunks:
        start = dataset.id.get_offset() if dataset.stored_bytes else None
        return [] if start is None else [(start, start + dataset.stored_bytes)]
    ranges: list[_Range] = []

    def add(chunk: Any) -> None:
        # Whether a chunk's place counts the user block depends on the version of HDF5.
        start, end = chunk.byte_offset + user_block, chunk.byte_offset + chunk.size
        if ranges and 0 <= start - ranges[-1][1] < _SMALLEST_HEAP:
            start = ranges.pop()[0]
        if start < end:
            ranges.append((start, end))

    visit_chunks(dataset.id, add)
    return ranges


def _distance_to_signature(stream: IO[bytes], at: int, end: int) -> int:
    """How far from `at` no heap starts, up to a block."""
    stream.seek(at)
    reach = min(_BLOCK_BYTES, end - at)
    distance = stream.read(reach + len(_SIGNATURE) - 1).find(_SIGNATURE)
    return reach if distance < 0 else distance


def _is_endless(heap: bytes, length_size: int) -> bool:
    """HDF5 steps from object to object by their sizes, and never checks that a step is forward."""
    at = _HEADER_BYTES
    while at + _HEADER_BYTES <= len(heap):
        step = int.from_bytes(heap[at + 8 : at + 8 + length_size], "little")
        if heap[at] or heap[at + 1]:  # not object 0, the free space, whose size is all told
            step = _HEADER_BYTES + (step + 7) // 8 * 8
        if not step % 2**64:
            return True
        at += step % 2**64
    return False
