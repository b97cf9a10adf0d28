"""In the sealed copy: tells which of the blocks that handles point to were never written to.

A handle that shares a block lowers its count of references as it goes. One that leaves a block
untouched was not keeping it alive: the block is the library's, or the pointer a stale one.
"""

import bisect
import ctypes

from ...kernels.codes import Sizes
from .free_ranges import mapped_spans

_WATCHED_BYTES = 256


class Witnesses:
    """Make it before the releases, from a row of starts and a row of sizes."""

    def __init__(self, blocks: Sizes) -> None:
        self._blocks = blocks
        self._before = self._read()

    def untouched(self) -> list[bool]:
        return [
            now is not None and now == then
            for now, then in zip(self._read(), self._before, strict=True)
        ]

    def _read(self) -> list[bytes | None]:
        spans = mapped_spans()
        found: list[bytes | None] = []
        for start, size in self._blocks.T.tolist():
            first, stop = spans[bisect.bisect(spans, (start, start)) - 1]
            length = min(size, _WATCHED_BYTES, stop - start)
            found.append(ctypes.string_at(start, length) if first <= start < stop else None)
        return found
