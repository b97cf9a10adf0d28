"""Compressing one dataset, and finding out whether that was worth it."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from h5py import h5d, h5z

from .._stores.hdf5 import types
from .._stores.hdf5.chunk_index import index_bytes
from .._stores.hdf5.dataset import Box, Dataset, box_shape, read_box
from .._stores.hdf5.files import HDF5_ERRORS, reason, system_error
from .._stores.hdf5.regions import Regions
from .chunking import choose_chunks, chunk_boxes
from .codec import Chunk, Codec, DamagedChunk, Gzip, gzip_of
from .copying import Link, create
from .pipeline import Pipeline
from .spool import Spool

Job = Callable[[], list[Chunk]]


class Compression:
    """`start` encodes the chunks into `spool`. `finish` writes them, if the caller wants them."""

    def __init__(
        self,
        dataset: Dataset,
        type_id: Any,
        narrowed: np.dtype[Any] | None,
        level: int,
        spool: Spool,
    ) -> None:
        self._dataset, self._type, self._narrowed = dataset, type_id, narrowed
        self._level, self._spool = level, spool
        self._checksum = any(code == h5z.FILTER_FLETCHER32 for code, *_ in dataset.filters)
        self._regions = Regions(dataset)
        self._chunks = choose_chunks(dataset, self._regions)
        self.problem = ""
        """Why the source's chunks could not be decoded, if they could not."""

    def start(self, dest: Any, pipeline: Pipeline, done: Callable[[int], None]) -> None:
        """`dest` is the new file. `done` hears of each number of source bytes that is encoded."""
        if not self._dataset.size:
            return

        def keep(size: int, encoded: list[Chunk]) -> None:
            self._spool.add(encoded)
            done(size)

        codec = Codec(
            chunks=self._chunks, fill=self._fill(dest), level=self._level, checksum=self._checksum
        )
        gzip = gzip_of(self._dataset)
        is_alike = self._chunks == self._dataset.chunks and self._narrowed is None
        for box in chunk_boxes(self._dataset, self._regions, self._chunks):
            try:
                job = (
                    self._recoding(box, codec, gzip)
                    if gzip and is_alike
                    else self._encoding(box, codec)
                )
            except HDF5_ERRORS as error:
                if system_error(error):
                    raise
                self.problem = reason(error)
            if self.problem:
                return
            size = self._dataset.bytes_of(box_shape(box))
            pipeline.submit(job, functools.partial(keep, size), size)

    def saves_on(self, stored_bytes: int) -> bool:
        """Whether the chunks and their index are smaller than `stored_bytes` in the old layout."""
        rank, old_index = len(self._dataset.shape or ()), 0
        if self._dataset.chunks:
            old_index = index_bytes(rank, self._dataset.id.get_num_chunks())
        new_index = index_bytes(rank, self._spool.count)
        return self._spool.size + max(new_index - old_index, 0) < stored_bytes

    def finish(self, link: Link) -> None:
        new = self._create(link)
        for offset, data in self._spool.drain():
            new.write_direct_chunk(offset, data)

    def _encoding(self, box: Box, codec: Codec) -> Job:
        """HDF5 decodes the values now, whatever their filters, and the job encodes them."""
        source_type = self._dataset.type
        if self._narrowed is None:
            values = self._dataset.read(box, types.raw_type(source_type), source_type)
        else:
            values = self._dataset.read(box, np.dtype(types.value_type(source_type)))
        return functools.partial(codec.encode, tuple(side.start for side in box), values)

    def _recoding(self, box: Box, codec: Codec, gzip: Gzip) -> Job:
        """The job does the decoding too, so that it is spread over the cores."""
        sides = (range(s.start, s.stop, n) for s, n in zip(box, self._chunks, strict=True))
        stored = [(at, self._dataset.id.read_direct_chunk(at)) for at in itertools.product(*sides)]

        def job() -> list[Chunk]:
            try:
                return codec.recode(gzip, stored)
            except DamagedChunk as error:
                self.problem = str(error)
                return []

        return job

    def _create(self, link: Link) -> Any:
        plist = self._dataset.plist.copy()
        if self._dataset.filters:
            plist.remove_filter(h5z.FILTER_ALL)
        plist.set_chunk(self._chunks)
        plist.set_alloc_time(h5d.ALLOC_TIME_INCR)
        plist.set_shuffle()
        plist.set_deflate(self._level)
        if self._checksum:
            plist.set_fletcher32()
        return create(link, self._dataset, self._type, plist, self._narrowed)

    def _fill(self, dest: Any) -> Any:
        """The bytes of the fill value. h5py gives them only by reading an empty dataset."""
        dtype = types.raw_type(self._type) if self._narrowed is None else self._narrowed
        if not self._dataset.has_fill_value:
            return np.zeros((), dtype)
        empty = self._create(Link(dest))
        return read_box(empty, (slice(0, 1),) * empty.rank, dtype, empty.get_type())
