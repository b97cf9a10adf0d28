"""HDF5's shuffle, gzip and fletcher32 filters, done here because HDF5 runs them on one thread."""

import itertools
import zlib
from dataclasses import dataclass

import numpy as np

from .._values.stats import Array

Chunk = tuple[tuple[int, ...], bytes]
"""The offset of a chunk's first element, and its encoded bytes."""


@dataclass(frozen=True, kw_only=True)
class Codec:
    """`fill` is one element, of the type that is written."""

    chunks: tuple[int, ...]
    fill: Array
    level: int
    checksum: bool

    def encode(self, origin: tuple[int, ...], values: Array) -> list[Chunk]:
        """Encode a box of whole chunks that starts at `origin`."""
        with np.errstate(all="ignore"):
            values = values.astype(self.fill.dtype, copy=False)
        sides = list(zip(values.shape, self.chunks, strict=True))
        encoded = []
        for corner in itertools.product(*(range(0, length, side) for length, side in sides)):
            ends = zip(corner, self.chunks, strict=True)
            chunk = values[tuple(slice(at, at + side) for at, side in ends)]
            offset = tuple(map(sum, zip(origin, corner, strict=True)))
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
        data = zlib.compress(np.ascontiguousarray(elements.T).data, self.level)
        return data + _fletcher32(data) if self.checksum else data


def _fletcher32(data: bytes) -> bytes:
    words = np.frombuffer(data + bytes(len(data) % 2), ">u2")
    simple = weighted = 0
    for block in np.split(words, range(1 << 16, len(words), 1 << 16)):
        sums = np.cumsum(block, dtype=np.uint64)
        weighted += simple * len(block) + int(sums.sum())
        simple += int(sums[-1])
    # The sums are one's-complement, so they run from 1 to 65535. A zlib stream is never all zero.
    return b"".join(((total - 1) % 65535 + 1).to_bytes(2, "little") for total in (simple, weighted))
