"""In the sealed copy: destroys objects, and notes what the allocators get back."""

import _tracemalloc
import ctypes
import gc
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cpython import classes
from ..memory import WORD, Words, word_at, words_at
from ..usage import arrow_usage, malloc_usage, pymalloc_usage
from . import seal
from .pages import MOST_REFERENCES, PAGE, Pages, objects_at
from .sealed import Channel

Mask = NDArray[np.bool_]
# Given live objects, and the destroyed ones whose structs were kept: the bytes of all that the
# former hold and that is not counted yet, and the addresses of the handles among that. None if it
# cannot be told.
Weigh = Callable[[list[object], list[object]], tuple[int, list[int]] | None]

MOST_WATCHED = 1 << 20

_SMALLEST_FALL, _SHARE_OF_OVERHEAD = 256 * 1024, 10
_PROBE_BYTES = 50_000
_TRIM_THRESHOLD, _LARGEST_FAST_CHUNK = -1, 1  # options of mallopt
# The cache takes up to 16 of each size, but malloc answers some requests with the next size.
_CACHED_SIZES, _CACHED_OF_EACH = range(24, 1033, 16), 32

_kept: list[int] = []
_keep = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(_kept.append)
_KEEP = ctypes.cast(_keep, ctypes.c_void_p).value
_drop_reference = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_DecRef", ctypes.pythonapi))
if sys.platform == "linux":
    _malloc = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.pythonapi))
    _free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.pythonapi))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What one copy is to do. Its steps are 1 to n for the n objects, and then one for the rest."""

    # In order, and where each batch of them starts. The allocators are read after each batch.
    objects: Words
    firsts: NDArray[np.int32]
    # What the objects point to, and those of these addresses that no known allocator explains.
    targets: Words
    is_unexplained: Mask
    # An address well inside each block whose fate is asked for.
    blocks: Words
    # Which of some addresses are of objects that are not counted yet.
    is_new: Callable[[Words], Mask]
    weigh: Weigh
    # From an earlier copy: its `written_objects`, and counts of references to lower beforehand.
    watched: Words | None = None
    counts: tuple[tuple[int, int], ...] = ()
    # Python's allocator is slow to read in a large process, and few handles hold Python objects.
    reads_python: bool = False

    @property
    def is_final(self) -> bool:
        return self.watched is not None


class Freed(NamedTuple):
    """Bytes that went back to each place."""

    malloc: int
    python: int
    arrow: int
    # Resident memory of no known allocator: with its mapping, or from one that stays.
    unmapped: int
    discarded: int
    files: int


@dataclass(frozen=True, kw_only=True)
class Outcome:
    # For each batch: the fields of `Freed`, and what `weigh` said, or -1 for None.
    freed: Words
    survivors: Words
    # For each object: whether its struct was left in place.
    is_kept: Mask
    # For each target: its first two words before and after, or -1 where it is unmapped.
    before: Words
    after: Words
    is_object: Mask
    is_unexplained: Mask
    is_block_freed: Mask
    python_bytes: int
    written_objects: Words


def release(plan: Plan, channel: Channel) -> Outcome | None:
    """None if destroying a probe of known size gives another figure."""
    pages, batches = Pages(), len(plan.firsts)
    is_unexplained = plan.is_unexplained.copy()
    is_unexplained[is_unexplained] = ~pages.in_mapped_chunks(plan.targets[is_unexplained])
    is_object, headers = pages.are_objects(plan.targets), np.add.outer(plan.targets, [0, WORD])
    before = pages.words(headers)
    pages.touch(plan.blocks)
    for address, count in plan.counts:
        ctypes.c_int32.from_address(address).value = count

    watch = _Watch(pages, plan.watched)
    freed, is_kept = np.zeros((batches, len(Freed._fields)), np.int64), np.zeros_like(plan.objects)
    runs = list(map(range, plan.firsts.tolist(), [*plan.firsts[1:].tolist(), len(is_kept)]))
    meter = _Meter(pages, plan.reads_python)
    if not _measures_a_probe(meter):
        return None
    python_bytes = 0 if plan.is_final else _python_bytes()
    watch.check(-1)
    meter.read()
    for batch, run in enumerate(runs):
        for place in run:
            channel.step = place + 1
            is_kept[place] = _destroy(int(plan.objects[place]))
        watch.check(batch)
        freed[batch] = meter.read()
    python_bytes -= 0 if plan.is_final else _python_bytes()

    channel.step += 1
    watch.check(-1)
    alive, dropped_by = watch.survivors()
    pages = Pages()
    after = pages.words(headers)
    written = plan.objects[:0] if plan.is_final else pages.written_objects()[:MOST_WATCHED]
    pages.serve_reads()
    survivors = np.zeros(batches, np.int64)
    is_new = plan.is_new(alive)
    found = list(zip(dropped_by[is_new].tolist(), objects_at(alive[is_new]), strict=True))
    kept = _objects(plan.objects[is_kept != 0].tolist() if found else [])
    for batch, some in groupby(sorted(found, key=itemgetter(0)), itemgetter(0)):
        objects = [obj for _, obj in some if obj is not None]
        survivors[batch] = _weighed(objects, kept, plan.weigh, meter)
    return Outcome(
        freed=freed,
        survivors=survivors,
        is_kept=is_kept != 0,
        before=before,
        after=after,
        is_object=is_object,
        is_unexplained=is_unexplained,
        is_block_freed=pages.are_freed(plan.blocks),
        python_bytes=python_bytes,
        written_objects=written,
    )


def _destroy(address: int) -> bool:
    """Run an object's destructor, whoever holds it. All else that the walk reached stays alive.

    Later destructors may still drop their references to it. So its class's last step, which would
    free its struct, only notes it. Say whether that worked, as some classes skip that step.
    """
    references = ctypes.c_uint32.from_address(address)
    free = ctypes.c_void_p.from_address(word_at(address + WORD) + (classes.FREE_SLOT or 0))
    usual, free.value = free.value, _KEEP
    references.value = 1
    _kept.clear()
    _drop_reference(address)
    free.value = usual
    if is_kept := address in _kept:
        references.value = MOST_REFERENCES
    return is_kept


class _Watch:
    """Finds the objects that lose a reference and live on: in a cycle, or held from elsewhere."""

    def __init__(self, pages: Pages, watched: Words | None) -> None:
        watched = np.zeros(0, np.int64) if watched is None else watched
        self._addresses = watched[pages.are_objects(watched)]
        self._types = words_at(self._addresses + WORD)
        self._counts = np.zeros_like(self._addresses)
        self._batches = np.full_like(self._addresses, -1)
        self._size = 0  # so the first check sets up what reading the mappings needs

    def check(self, batch: int) -> None:
        if len(self._addresses) and self._size != (size := _sizes()[0]):
            self._size = size
            self._forget(~Pages().has(self._addresses))
            _fill_thread_cache()
        counts = words_at(self._addresses)
        np.putmask(self._batches, (counts < self._counts) & (self._batches < 0), batch)
        self._counts[:] = counts
        self._forget((counts <= 0) | (counts >= MOST_REFERENCES))

    def survivors(self) -> tuple[Words, Words]:
        """Their addresses, and the batch that first dropped a reference to each."""
        self._forget(words_at(self._addresses + WORD) != self._types)
        is_found = (self._batches >= 0) & (self._addresses != id(None))
        return self._addresses[is_found], self._batches[is_found]

    def _forget(self, is_dead: Mask) -> None:
        """In place, since new arrays would show in the allocators' figures."""
        np.putmask(self._addresses, is_dead, id(None))


class _Meter:
    def __init__(self, pages: Pages, reads_python: bool) -> None:
        _quieten()
        self._reads_python, self._pages = reads_python, pages
        self._last, self._file_bytes = np.zeros(6, np.int64), 0

    def read(self) -> Freed:
        """What has gone back since the last reading."""
        _empty_free_lists()
        known = [malloc_usage(), pymalloc_usage() if self._reads_python else None, arrow_usage()]
        in_use = [usage.in_use if usage else 0 for usage in known]
        held = sum(usage.in_use + usage.free for usage in known[:2] if usage)
        now = [*in_use, held, *_sizes()]
        malloc, python, arrow, held, size, resident = (self._last - now).tolist()
        self._last[:] = now
        # Arrow's allocator also drops pages that were freed long ago.
        smallest = sys.maxsize if arrow else max(_SMALLEST_FALL, python // _SHARE_OF_OVERHEAD)
        size, fall, files = size - held, resident - max(held, 0), 0
        if size >= smallest:
            files = Pages().file_bytes_since(self._pages) - self._file_bytes
            self._file_bytes += files
            _fill_thread_cache()
        unmapped = min(fall, size - files) if min(fall, size - files) >= smallest else 0
        discarded = fall - unmapped if fall - unmapped >= smallest else 0
        return Freed(malloc, python, arrow, unmapped, discarded, max(files, 0))


def _sizes() -> tuple[int, int]:
    """The bytes of all mappings, and those that are resident and no file's."""
    size, resident, of_files, *_ = map(int, os.pread(seal.SIZE_FILE, 200, 0).split())
    return size * PAGE, (resident - of_files) * PAGE


def _quieten() -> None:
    """From here on, nothing but the destructors changes what the allocators have in use."""
    sys.settrace(None)
    sys.setprofile(None)
    _tracemalloc.stop()
    gc.callbacks.clear()
    libc = ctypes.PyDLL(None)
    libc.mallopt(_LARGEST_FAST_CHUNK, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    _fill_thread_cache()


def _fill_thread_cache() -> None:
    """A chunk there passes for one in use, so leave no room. Reading the mappings makes some."""
    list(map(_free, list(map(_malloc, list(_CACHED_SIZES) * _CACHED_OF_EACH))))


def _empty_free_lists() -> None:
    """Freed tuples and dicts wait there for reuse until a collection. Frozen objects sit it out."""
    gc.freeze()
    gc.collect()


def _python_bytes() -> int:
    _empty_free_lists()
    return usage.in_use if (usage := pymalloc_usage()) else 0


def _measures_a_probe(meter: _Meter) -> bool:
    """It also sets up whatever a first call does."""
    probes, passes = [bytearray(_PROBE_BYTES) for _ in range(2)], False
    _kept.append(0)
    meter.read()
    for probe in probes:
        is_kept = _destroy(id(probe))
        passes = is_kept and abs(meter.read().malloc - _PROBE_BYTES) < _PROBE_BYTES // 50
    return passes


def _weighed(objects: list[object], kept: list[object], weigh: Weigh, meter: _Meter) -> int:
    if (weighed := weigh(objects, kept)) is None:
        return -1
    size, handles = weighed
    meter.read()
    are_kept = list(map(_destroy, handles))
    size += max(sum(meter.read()), 0) * bool(handles)
    kept += _objects(list(compress(handles, are_kept)))
    return size


def _objects(addresses: list[int]) -> list[object]:
    return [ctypes.cast(address, ctypes.py_object).value for address in addresses]
