"""In the sealed copy: destroys handles one by one, and notes what the allocators get back."""

import ctypes
import mmap
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ...._runtime.allocators import arrow_usage, malloc_usage, pymalloc_usage
from ...._runtime.memory import WORD, word_at
from ...kernels.codes import Sizes
from . import seal
from .free_ranges import FreeRanges
from .witnesses import Witnesses

T = TypeVar("T")

_MOST_RANGES = 1 << 20
# Reading the allocators takes time, so the many handles of one class are measured in batches.
_ALWAYS_SINGLY, _SECONDS_OF_READING = 16, 0.05
_QUICK, _NEGLIGIBLE_OBJECTS = 0.001, 2048
_SMALLEST_DROP_IN_RESIDENT = 256 * 1024

_FREE_SLOT, _PLENTY = 40 * WORD, 1 << 29  # tp_free has not moved since Python 2

_kept: list[int] = []
_keep = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(_kept.append)
_KEEP = ctypes.cast(_keep, ctypes.c_void_p).value
_drop_reference = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))


class Results:
    """Memory that the copy shares with its parent. What it has written outlasts a crash."""

    def __init__(self, count: int, witnesses: int) -> None:
        self.mapping = mmap.mmap(-1, (3 + 3 * count + witnesses + 2 * _MOST_RANGES) * WORD)
        ends = np.cumsum([3, count, count, count, witnesses, _MOST_RANGES])
        parts = np.split(np.frombuffer(self.mapping, np.int64), ends)
        # For each handle: what the known allocators got back, what else left the process, and
        # whether its struct was left in place.
        self._counts, self.freed, self.resident, self.is_kept = parts[:4]
        self.is_untouched, self.starts, self.stops = parts[4:]

    def begun(self) -> int:
        """How many releases have begun, and one more once the last has ended."""
        return int(self._counts[0])

    def begin(self, place: int) -> None:
        self._counts[0] = place + 1

    @property
    def range_count(self) -> int:
        return int(self._counts[1])

    @range_count.setter
    def range_count(self, count: int) -> None:
        self._counts[1] = count

    @property
    def has_missed_objects(self) -> bool:
        """Whether Python objects were freed that `freed` leaves out."""
        return bool(self._counts[2])

    @has_missed_objects.setter
    def has_missed_objects(self, has: bool) -> None:
        self._counts[2] = has


class _Reading(NamedTuple):
    in_use: int
    # Resident memory that is no file's, less what the known allocators hold.
    elsewhere: int


def release_all(
    addresses: Sizes, runs: Sequence[range], blocks: Sizes, results: Results, *, is_thorough: bool
) -> None:
    """Release the objects at these addresses. Each run is the places of one class's.

    Python's allocator is slow to read in a large process, and few handles hold Python objects.
    Unless `is_thorough`, it is then read only at the start and the end, to see whether any did.
    """
    witnesses, free_ranges = Witnesses(blocks), FreeRanges()
    objects, seconds = _timed(pymalloc_usage)
    read = partial(_read, with_objects=(is_thorough := is_thorough or seconds < _QUICK))
    read()  # whatever a first call sets up
    before, seconds = _timed(read)
    readings = max(int(_SECONDS_OF_READING / seconds), _ALWAYS_SINGLY)
    for run in runs:
        step = -(-len(run) // readings)
        for first in run[::step]:
            last = min(first + step, run.stop)
            for place in range(first, last):
                results.begin(place)
                results.is_kept[place] = _destroy(int(addresses[place]))
            after = read()
            results.freed[first:last] = (before.in_use - after.in_use) // (last - first)
            if (drop := before.elsewhere - after.elsewhere) >= _SMALLEST_DROP_IN_RESIDENT:
                results.resident[first:last] = drop // (last - first)
            before = after
    if objects and not is_thorough and (left := pymalloc_usage()):
        results.has_missed_objects = objects.in_use - left.in_use > _NEGLIGIBLE_OBJECTS
    results.begin(len(addresses))
    results.range_count = free_ranges.write(results.starts.data, results.stops.data)
    results.is_untouched[:] = witnesses.untouched()


def _destroy(address: int) -> bool:
    """Run an object's destructor, whoever holds it. All else that the walk reached stays alive.

    Later destructors may still drop their references to it. So its class's last step, which would
    free its struct, only notes it. Say whether that worked, as some classes skip that step.
    """
    references = ctypes.c_uint32.from_address(address)
    free = ctypes.c_void_p.from_address(word_at(address + WORD) + _FREE_SLOT)
    usual, free.value = free.value, _KEEP
    references.value = 1
    _kept.clear()
    _drop_reference(address)
    free.value = usual
    if is_kept := address in _kept:
        references.value = _PLENTY
    return is_kept


def _timed(action: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return action(), time.perf_counter() - started


def _read(*, with_objects: bool) -> _Reading:
    _, resident, of_files, *_ = map(int, os.pread(seal.RESIDENT_FILE, 200, 0).split())
    known = [
        usage for usage in (malloc_usage(), pymalloc_usage() if with_objects else None) if usage
    ]
    in_arrow = usage.in_use if (usage := arrow_usage()) else 0
    held = sum(usage.in_use + usage.free for usage in known)
    return _Reading(
        sum(usage.in_use for usage in known) + in_arrow,
        (resident - of_files) * mmap.PAGESIZE - held - in_arrow,
    )
