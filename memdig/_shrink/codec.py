"""HDF5's shuffle, gzip and fletcher32 filters, done here because HDF5 runs them on one thread."""

import itertools
import math
import zlib
from dataclasses import dataclass

import numpy as np
from h5py import h5z

from .._stores.hdf5.dataset import Dataset
from .._values.stats import Array

Chunk = tuple[tuple[int, ...], bytes]
"""The offset of a chunk's first element, and its encoded bytes."""

StoredChunk = tuple[tuple[int, ...], tuple[int, bytes]]
"""The same, with a bit for each filter that was skipped before the bytes."""


@dataclass(frozen=True)
class Gzip:
    """How a source is compressed, where that is with gzip and at most shuffle before it."""

    level: int
    is_shuffled: bool


def gzip_of(dataset: Dataset) -> Gzip | None:
    match [(code, settings) for code, _, settings, _ in dataset.filters]:
        case [(h5z.FILTER_DEFLATE, (level,))]:
            return Gzip(level, is_shuffled=False)
        case [(h5z.FILTER_SHUFFLE, (dataset.item_bytes,)), (h5z.FILTER_DEFLATE, (level,))]:
            return Gzip(level, is_shuffled=True)
    return None


class DamagedChunk(Exception):
    """A chunk of the source does not decode."""


@dataclass(frozen=True, kw_only=True)
class Codec:
    """`fill` is one element, of the type that is written."""

    chunks: tuple[int, ...]
    fill: Array
    level: int
    checksum: bool

    def encode(self, origin: tuple[int, ...], values: Array) -> list[Chunk]:
        """Encode a box of whole chunks that starts at `origin`."""
        if values.dtype != self.fill.dtype:
            with np.errstate(all="ignore"):
                values = values.astype(self.fill.dtype)
        if values.shape == self.chunks:
            return [(origin, self._encode_chunk(values))]
        sides = list(zip(values.shape, self.chunks, strict=True))
        encoded = []
        for corner in itertools.product(*(range(0, length, side) for length, side in sides)):
            ends = zip(corner, self.chunks, strict=True)
            chunk = values[tuple(slice(at, at + side) for at, side in ends)]
            offset = tuple(map(sum, zip(origin, corner, strict=True)))
            encoded.append((offset, self._encode_chunk(chunk)))
        return encoded

    def recode(self, source: Gzip, stored: list[StoredChunk]) -> list[Chunk]:
        """Encode chunks of the same shape and type that are still as `source` left them."""
        size, encoded = math.prod(self.chunks) * self.fill.itemsize, []
        for offset, (skipped_filters, data) in stored:
            if not skipped_filters & (2 if source.is_shuffled else 1):
                data = _inflate(data, size)
            if len(data) != size:
                raise DamagedChunk("a chunk has the wrong size")
            if source.is_shuffled and not skipped_filters & 1:
                encoded.append((offset, self._pack(data)))
            else:
                chunk = np.frombuffer(data, self.fill.dtype).reshape(self.chunks)
                encoded.append((offset, self._encode_chunk(chunk)))
        return encoded

    def _encode_chunk(self, chunk: Array) -> bytes:
        if chunk.shape != self.chunks:
            # What lies past the edge comes into view if the dataset is ever extended.
            whole = np.empty(self.chunks, chunk.dtype)
            whole[...] = self.fill
            whole[tuple(map(slice, chunk.shape))] = chunk
            chunk = whole
        elements = np.ascontiguousarray(chunk).view(np.uint8).reshape(-1, chunk.itemsize)
        return self._pack(np.ascontiguousarray(elements.T).data)

    def _pack(self, shuffled: bytes | memoryview) -> bytes:
        data = zlib.compress(shuffled, self.level)
        return data + _fletcher32(data) if self.checksum else data


def _inflate(data: bytes, size: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        data = stream.decompress(data, size + 1)
    except zlib.error as error:
        raise DamagedChunk(f"gzip fails on a chunk ({str(error).rpartition(': ')[2]})") from None
    if not stream.eof:
        raise DamagedChunk("a chunk has the wrong size")
    return data


def _fletcher32(data: bytes) -> bytes:
    words = np.frombuffer(data + bytes(len(data) % 2), ">u2")
    simple = weighted = 0
    for block in np.split(words, range(1 << 16, len(words), 1 << 16)):
        sums = np.cumsum(block, dtype=np.uint64)
        weighted += simple * len(block) + int(sums.sum())
        simple += int(sums[-1])
    # The sums are one's-complement, so they run from 1 to 65535. A zlib stream is never all zero.
    return b"".join(((total - 1) % 65535 + 1).to_bytes(2, "little") for total in (simple, weighted))
