"""The bytes of a file that nothing in it uses. HDF5 forgets them when it closes the file.

They are what is left after the datasets, the objects' own records and the global heaps, which hold
variable-length data. Nothing lists those heaps, so they are looked for between the datasets.
"""

import os
from collections.abc import Iterable, Iterator
from typing import IO

import h5py

from .chunk_index import chunk_records
from .dataset import Dataset

_HEAP_START = b"GCOL\x01\x00\x00\x00"
_BLOCK_BYTES = 1 << 18
_MOST_SEARCHED_BYTES = 64 << 20


def heap_bytes(file: h5py.File, datasets: Iterable[Dataset], record_bytes: int) -> int:
    """What the global heaps take or, if the search gives up, may take."""
    extents: list[tuple[int, int]] = []
    has_heap_data = False
    for dataset in datasets:
        extents += _extents(dataset, file.userblock_size)
        has_heap_data |= dataset.element.has_variable_length or dataset.element.has_references
    length_size = file.id.get_create_plist().get_sizes()[1]
    found, searchable = 0, record_bytes + _MOST_SEARCHED_BYTES
    with open(file.filename, "rb") as stream:
        for at, end in _gaps(extents, file.userblock_size, os.path.getsize(file.filename)):
            while at < end and searchable > 0:
                if size := _heap_at(stream, at, end, length_size):
                    found += size
                else:
                    size = _distance_to_heap(stream, at + 1, end) + 1
                    searchable -= size
                at += size
            if has_heap_data:  # attributes alone are taken to keep little there
                found += end - at
    return found


def _extents(dataset: Dataset, user_block: int) -> list[tuple[int, int]]:
    """Ranges of the file that certainly hold this dataset's values."""
    if dataset.chunks:
        # Whether a chunk's place counts the user block depends on the version of HDF5.
        records = chunk_records(dataset.id)
        return [(r.byte_offset + user_block, r.byte_offset + r.size) for r in records]
    start = dataset.id.get_offset() if dataset.stored_bytes else None
    return [] if start is None else [(start, start + dataset.stored_bytes)]


def _gaps(extents: list[tuple[int, int]], at: int, size: int) -> Iterator[tuple[int, int]]:
    for start, end in sorted(extents):
        if at < start < min(end, size):
            yield at, start
        if start < min(end, size):
            at = max(at, end)
    if at < size:
        yield at, size


def _heap_at(stream: IO[bytes], at: int, end: int, length_size: int) -> int:
    """The size of the heap that starts there, or 0."""
    stream.seek(at)
    if stream.read(len(_HEAP_START)) != _HEAP_START:
        return 0
    return min(int.from_bytes(stream.read(length_size), "little"), end - at)


def _distance_to_heap(stream: IO[bytes], at: int, end: int) -> int:
    """How far from `at` there is no heap, up to a block."""
    stream.seek(at)
    reach = min(_BLOCK_BYTES, end - at)
    distance = stream.read(reach + len(_HEAP_START) - 1).find(_HEAP_START)
    return reach if distance < 0 else distance
