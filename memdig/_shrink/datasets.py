"""Deciding, for each dataset, between compressing, converting and copying it."""

import os
from dataclasses import dataclass, field
from typing import Any, Self

import h5py
import numpy as np

from .._base.progress import Progress
from .._stores.hdf5.chunk_index import index_bytes
from .._stores.hdf5.dataset import Dataset
from .._stores.hdf5.files import HDF5_ERRORS, reason
from .._stores.hdf5.heaps import GlobalHeaps
from .._stores.hdf5.obstacles import obstacle
from .._stores.hdf5.places import Places
from .._stores.hdf5.regions import Regions
from .._stores.hdf5.walk import Entry
from . import copying, sparse_chunks
from .chunking import choose_chunks
from .codec import gzip_of
from .compression import Compression
from .links import link_options
from .named_types import NamedTypes
from .narrowing import Narrowing, choose_narrowing
from .pipeline import Pipeline
from .plan import Options, Outcome
from .result import Action
from .spool import Spool

_NO_GAIN = "compression would not make it smaller"
_VARIABLE_LENGTH = "HDF5 cannot compress variable-length data"


@dataclass
class _Job:
    entry: Entry
    dataset: Dataset
    narrowing: Narrowing = field(default_factory=Narrowing)
    done_bytes: int = 0


class DatasetWriter:
    """Each dataset gets its name in the pipeline's order, so that links keep theirs."""

    def __init__(
        self,
        source: Places,
        dest: Places,
        named_types: NamedTypes,
        heaps: GlobalHeaps,
        options: Options,
        progress: Progress,
    ) -> None:
        self._source, self._dest, self._named_types = source, dest, named_types
        self._heaps, self._options, self._progress = heaps, options, progress
        self._source_file = h5py.File(source.file_id)
        self._folder = os.path.dirname(os.fsdecode(dest.file_id.name))
        self._spools: set[Spool] = set()
        self.outcomes: dict[bytes, Outcome] = {}
        self.narrowed: dict[bytes, np.dtype[Any]] = {}
        self.with_references: list[bytes] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for spool in self._spools:
            spool.close()

    def write(self, entry: Entry, paths: list[str], pipeline: Pipeline) -> None:
        """`paths` are all of the dataset's names."""
        dataset = Dataset(*self._source.of(entry.name))
        self._heaps.require_sound(dataset.type)
        job = _Job(entry, dataset)
        why_copy = self._why_copy(dataset, paths)
        if not why_copy:
            try:
                job.narrowing = choose_narrowing(dataset, self._options.convert)
            except HDF5_ERRORS as error:
                why_copy = f"it cannot be decoded: {reason(error)}"
        if why_copy == _VARIABLE_LENGTH and sparse_chunks.is_mostly_empty(dataset):
            pipeline.then(lambda: self._copy_in_small_chunks(job))
        elif why_copy:
            pipeline.then(lambda: self._copy(job, why_copy))
        elif why_plain := _why_not_compress(dataset, job.narrowing, self._options.level):
            pipeline.then(lambda: self._write_plain(job, why_plain))
        else:
            spool = Spool(self._folder, len(dataset.shape or ()))
            self._spools.add(spool)
            type_id, narrowed = self._named_types.counterpart(dataset.type), job.narrowing.dtype
            compression = Compression(dataset, type_id, narrowed, self._options.level, spool)
            compression.start(self._dest.file_id, pipeline, lambda n: self._advance(job, n))
            pipeline.then(lambda: self._conclude(job, compression, spool))

    def _why_copy(self, dataset: Dataset, paths: list[str]) -> str:
        if any(pattern.covers(path) for pattern in self._options.exclude for path in paths):
            return "excluded"
        if dataset.is_virtual or dataset.is_external:
            return "its values are stored elsewhere"
        if problem := obstacle(self._source_file, dataset):
            return f"it cannot be decoded: {problem}"
        if dataset.element.has_references:
            return "it holds references"
        if dataset.element.has_variable_length:
            return _VARIABLE_LENGTH
        return ""

    def _conclude(self, job: _Job, compression: Compression, spool: Spool) -> None:
        dataset, narrowed = job.dataset, job.narrowing.dtype
        plain_bytes = dataset.stored_bytes if narrowed is None else dataset.size * narrowed.itemsize
        if compression.problem:
            self._copy(job, f"it cannot be decoded: {compression.problem}")
        elif compression.saves_on(plain_bytes) or (narrowed is not None and dataset.chunks):
            compression.finish(self._link(job))
            self._record_written(job, f"shuffle and gzip {self._options.level}")
        else:
            self._write_plain(job, _NO_GAIN)
        spool.close()
        self._spools.remove(spool)

    def _write_plain(self, job: _Job, why: str) -> None:
        if job.narrowing.dtype is None:
            self._copy(job, why)
        else:
            copying.copy_narrowed(job.dataset, self._link(job), job.narrowing.dtype)
            self._record_written(job, "not compressed")

    def _copy(self, job: _Job, why: str) -> None:
        dataset, name = job.dataset, job.entry.name
        if copying.needs_rebuilding(dataset):
            type_id = self._named_types.counterpart(dataset.type)
            copying.rebuild(dataset, self._link(job), type_id)
            if dataset.element.has_references:
                self.with_references.append(name)
        else:
            copying.copy_without_attributes(*self._source.of(name), self._link(job))
        self._record(job, "copied", why)

    def _copy_in_small_chunks(self, job: _Job) -> None:
        type_id = self._named_types.counterpart(job.dataset.type)
        sparse_chunks.copy_in_small_chunks(job.dataset, self._link(job), type_id)
        self._record(job, "copied", "in smaller chunks, since its own were mostly empty")

    def _link(self, job: _Job) -> copying.Link:
        return copying.Link(*self._dest.of(job.entry.name), link_options(job.entry))

    def _record_written(self, job: _Job, how: str) -> None:
        if job.narrowing.dtype is None:
            self._record(job, "compressed", how)
        else:
            self.narrowed[job.entry.name] = job.narrowing.dtype
            self._record(job, "converted", how)

    def _record(self, job: _Job, action: Action, why: str) -> None:
        error = job.narrowing.max_error if action == "converted" else 0.0
        why = "; ".join(filter(None, (why, job.narrowing.refusal)))
        self.outcomes[job.entry.name] = Outcome(action, why, error)
        self._advance(job, job.dataset.size * job.dataset.item_bytes - job.done_bytes)

    def _advance(self, job: _Job, size: int) -> None:
        job.done_bytes += size
        self._progress.advance(size)


def _why_not_compress(dataset: Dataset, narrowing: Narrowing, level: int) -> str:
    if dataset.chunks and narrowing.dtype is not None:
        return ""
    if not dataset.stored_bytes:
        return "it stores nothing"
    rank = len(dataset.shape or ())
    if not rank:
        return "a scalar takes no filter"
    if not dataset.chunks and dataset.stored_bytes <= index_bytes(rank, 1):
        return _NO_GAIN
    gzip = gzip_of(dataset)
    is_as_packed = gzip and gzip.is_shuffled and gzip.level >= level
    if gzip and is_as_packed and choose_chunks(dataset, Regions(dataset)) == dataset.chunks:
        return f"it already has shuffle and gzip {gzip.level}"
    return ""
