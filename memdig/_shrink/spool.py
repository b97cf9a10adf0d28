"""Holds a dataset's compressed chunks until it is known that they are worth writing."""

import contextlib
import struct
import tempfile
from collections import deque
from collections.abc import Iterator
from typing import IO

from .codec import Chunk

_MEMORY_BYTES = 16 << 20
_SEGMENT_BYTES = 64 << 20


class Spool:
    """The first chunks stay in memory, and the rest go to nameless files in `folder`.

    Each file is freed once it is drained, so the disk never holds much of the data twice.
    """

    def __init__(self, folder: str, rank: int) -> None:
        self._folder = folder
        self._header = struct.Struct(f"{rank + 1}Q")
        self._held: list[Chunk] = []
        self._segments: deque[IO[bytes]] = deque()
        self._segment_ends_at = _MEMORY_BYTES
        self.count = self.size = 0

    def add(self, chunks: list[Chunk]) -> None:
        for offset, data in chunks:
            if self.size >= self._segment_ends_at:
                self._segments.append(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
                self._segment_ends_at += max(_SEGMENT_BYTES, self.size // 16)
            if self._segments:
                self._segments[-1].writelines((self._header.pack(len(data), *offset), data))
            else:
                self._held.append((offset, data))
            self.count += 1
            self.size += len(data)

    def drain(self) -> Iterator[Chunk]:
        yield from self._held
        while self._segments:
            segment = self._segments[0]
            segment.seek(0)
            while header := segment.read(self._header.size):
                length, *offset = self._header.unpack(header)
                yield tuple(offset), segment.read(length)
            self._segments.popleft().close()

    def close(self) -> None:
        self._held.clear()
        while self._segments:
            # Closing flushes, which fails again on a full disk, and nothing here is needed.
            with contextlib.suppress(OSError):
                self._segments.pop().close()
