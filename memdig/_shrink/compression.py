"""Compressing one dataset, and finding out whether that was worth it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from h5py import h5d, h5z

from .._stores.hdf5 import types
from .._stores.hdf5.dataset import Dataset, read_box
from .._stores.hdf5.files import HDF5_ERRORS, reason, system_error
from .._stores.hdf5.regions import Regions
from .chunking import choose_chunks, chunk_boxes
from .codec import Chunk, Codec
from .copying import create
from .pipeline import Pipeline
from .spool import Spool


def index_bytes(rank: int, chunk_count: int) -> int:
    """About what a chunk index takes: B-tree nodes of 64 entries, a little under full."""
    return (chunk_count // 57 + 1) * (64 * (8 * rank + 24) + 48)


class Compression:
    """`start` encodes the chunks into `spool`. `finish` writes them, if the caller wants them."""

    def __init__(
        self, dataset: Dataset, narrowed: np.dtype[Any] | None, level: int, spool: Spool
    ) -> None:
        self._dataset, self._narrowed, self._level, self._spool = dataset, narrowed, level, spool
        self._checksum = any(code == h5z.FILTER_FLETCHER32 for code, *_ in dataset.filters)
        self._new: Any = None
        self.problem = ""
        """Why the source's chunks could not be decoded, if they could not."""

    def start(
        self, parent: Any, type_id: Any, pipeline: Pipeline, done: Callable[[int], None]
    ) -> None:
        """`done` hears of each number of source bytes that has been encoded."""
        dataset, regions = self._dataset, Regions(self._dataset)
        chunks = choose_chunks(dataset, regions)
        self._new = create(parent, dataset, type_id, self._plist(chunks), self._narrowed)
        if not dataset.size:
            return
        read_as, memory_type = types.raw_type(dataset.type), dataset.type
        if self._narrowed is not None:
            read_as, memory_type = np.dtype(types.value_type(dataset.type)), None
        codec = Codec(chunks=chunks, fill=self._fill(), level=self._level, checksum=self._checksum)

        def keep(size: int, encoded: list[Chunk]) -> None:
            self._spool.add(encoded)
            done(size)

        for box in chunk_boxes(dataset, regions, chunks):
            try:
                values = dataset.read(box, read_as, memory_type)
            except HDF5_ERRORS as error:
                if system_error(error):
                    raise
                self.problem = reason(error)
                return
            job = functools.partial(codec.encode, tuple(side.start for side in box), values)
            pipeline.submit(job, functools.partial(keep, values.nbytes), values.nbytes)

    def saves_on(self, stored_bytes: int) -> bool:
        """Whether the chunks and their index are smaller than `stored_bytes` in the old layout."""
        rank, old_index = len(self._dataset.shape or ()), 0
        if self._dataset.chunks:
            old_index = index_bytes(rank, self._dataset.id.get_num_chunks())
        new_index = index_bytes(rank, self._spool.count)
        return self._spool.size + max(new_index - old_index, 0) < stored_bytes

    def finish(self) -> Any:
        """The new dataset, still without a name."""
        for offset, data in self._spool.drain():
            self._new.write_direct_chunk(offset, data)
        return self._new

    def _plist(self, chunks: tuple[int, ...]) -> Any:
        plist = self._dataset.plist.copy()
        if self._dataset.filters:
            plist.remove_filter(h5z.FILTER_ALL)
        plist.set_chunk(chunks)
        plist.set_alloc_time(h5d.ALLOC_TIME_INCR)
        plist.set_shuffle()
        plist.set_deflate(self._level)
        if self._checksum:
            plist.set_fletcher32()
        return plist

    def _fill(self) -> Any:
        """The bytes of the fill value, from the new dataset while it holds nothing else."""
        type_id = self._new.get_type()
        dtype = types.raw_type(type_id) if self._narrowed is None else self._narrowed
        if not self._dataset.has_fill_value:
            return np.zeros((), dtype)
        return read_box(self._new, (slice(0, 1),) * self._new.rank, dtype, type_id)
