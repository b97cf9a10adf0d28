"""Reads arrays whose memory another thread may free or move at any moment.

No reference can prevent that: numpy and torch both resize in place, and to hold a mapping's buffer
would make the other thread's `close()` fail. So each block is copied out by the system, for which
a bad address is an error and not a crash, and counts only if its owner did not change meanwhile.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.memory import gather
from .._runtime.ndarrays import Array, byte_range, plain

# It is quicker to copy the gaps between elements too, until they are this many times the data.
_WIDEST_GAPS = 8


@dataclass
class Guard:
    """With `bits_of`, such as "bfloat16", the array holds the bits of that type of small float."""

    is_unchanged: Callable[[], bool]
    bits_of: str | None
    has_failed: bool = False


class Guarded(np.ndarray[Any, np.dtype[Any]]):
    """A view that is to be read only through `fetched`. Views of it share its guard."""

    guard: Guard

    def __array_finalize__(self, source: Any) -> None:
        if type(source) is Guarded:
            self.guard = source.guard


def guarded(view: Array, is_unchanged: Callable[[], bool], bits_of: str | None = None) -> Guarded:
    made = np.ndarray.view(view, Guarded)
    made.guard = Guard(is_unchanged, bits_of)
    return made


def fetched(block: Array) -> Array:
    """A plain array that is safe to read. It is all zeros if the block's guard has failed."""
    if type(block) is not Guarded:
        return block
    guard, block = block.guard, plain(block)
    if not guard.has_failed:
        if len(sys._current_frames()) == 1 and guard.is_unchanged():  # no other thread
            return block
        copy = _copy(block) if guard.is_unchanged() else None
        if copy is not None and guard.is_unchanged():
            return copy
    guard.has_failed = True
    return np.zeros(block.shape, block.dtype)


def _copy(block: Array) -> Array | None:
    """Its widest axes pick runs of memory, and the other axes lie within one run."""
    if not block.nbytes:
        return block
    shape, steps = block.shape, [abs(stride) for stride in block.strides]
    inner, outer = sorted(range(block.ndim), key=steps.__getitem__), []

    def run_bytes() -> int:
        return block.itemsize + sum((shape[axis] - 1) * steps[axis] for axis in inner)

    while run_bytes() > _WIDEST_GAPS * block.itemsize * math.prod(shape[axis] for axis in inner):
        outer.append(inner.pop())
    starts, length = np.array([byte_range(block)[0]], np.int64), run_bytes()
    for axis in reversed(outer):
        offsets = np.arange(shape[axis], dtype=np.int64) * steps[axis]
        steps[axis] = len(starts) * length
        starts = np.add.outer(offsets, starts).ravel()
    memory = np.empty(len(starts) * length, np.uint8)
    if not gather(starts, length, memory.ctypes.data):
        return None
    directions: Any = (*(slice(None, None, -1 if s < 0 else 1) for s in block.strides), ...)
    copy: Array = np.ndarray(shape, block.dtype, memory, strides=steps)[directions]
    return copy
