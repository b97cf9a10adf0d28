"""Splits the process's resident memory into parts that add up."""

import bisect
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._model.process import PARTS, ProcessMemory
from ..._model.records import KINDS, FrozenDict
from ..._runtime import ndarrays
from ..._runtime.usage import MallocUsage, Usage, arrow_usage, malloc_usage, pymalloc_usage
from ..kernels.codes import Mask
from ..kernels.vectors import CHUNK, where
from ..walk.leaves import padded_sizes
from ..walk.result import Walk
from .allocators import cuda_usage
from .family import Family, read_family
from .mappings import Mapping, absent_bytes, read_mappings
from .sampler import helper_pids

# Smaller buffers share their pages with others, and are taken to be resident.
_LARGE_BUFFER = 64 * 1024
_ALIGNMENT = 16
_FREE = "allocator-free"


@dataclass(frozen=True)
class Figures:
    """What the system and the allocators say. Read them before a walk, which changes them."""

    rss: int
    mappings: list[Mapping]
    # Where the system cannot tell, these are None.
    code: int | None
    allocator_free: int | None
    cuda: Usage | None
    # How many of glibc's arenas for further threads there are, if most of the free memory is there.
    arenas: int = 0
    family: Family = ((), None)


def read_figures() -> Figures:
    malloc, pymalloc = malloc_usage(), pymalloc_usage()
    figures = figures_from(read_mappings(), malloc, pymalloc)
    return replace(figures, family=read_family(os.getpid(), without=helper_pids))


def figures_from(
    mappings: list[Mapping], malloc: MallocUsage | None, pymalloc: Usage | None
) -> Figures:
    arrow = arrow_usage()
    resident: Counter[str] = Counter()
    for mapping in mappings:
        resident[mapping.kind] += mapping.resident
    # An allocator's own count of free bytes includes those that it has given back to the system.
    free = [pymalloc.free] if pymalloc else []
    in_arenas = 0
    if malloc and mappings:
        free.append(_clip(resident["malloc"] - (malloc.in_use - malloc.mapped), malloc.free))
        in_main = resident["malloc"] - sum(each.resident for each in mappings if each.arena)
        in_arenas = free[-1] - in_main  # at the least
    if arrow and mappings:
        free.append(_clip(resident["reserved"] - arrow.in_use, arrow.free))
    return Figures(
        rss=resident.total() if mappings else _rss(),
        mappings=mappings,
        code=resident["code"] if mappings else None,
        allocator_free=sum(free) if free else None,
        cuda=cuda_usage(),
        arenas=len({each.arena for each in mappings} - {0}) if 2 * in_arenas > sum(free) else 0,
    )


def _rss() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def _clip(size: int, most: int) -> int:
    return max(min(size, most), 0)


def resident_bytes(walk: Walk, is_counted: Mask, mappings: list[Mapping]) -> int:
    """What these nodes take of the resident memory, with the allocators' rounding."""
    if not is_counted.any():
        return 0
    is_counted, total, padded = is_counted.copy(), 0, padded_sizes(walk, _ALIGNMENT)
    is_counted[walk.first_buffer :] &= walk.buffers.kinds != KINDS.index("device")
    for start in range(0, len(is_counted), CHUNK):
        sizes = padded[start : start + CHUNK][is_counted[start : start + CHUNK]]
        total += int((-(-sizes // _ALIGNMENT)).sum()) * _ALIGNMENT
    starts = [mapping.start for mapping in mappings]
    present: Counter[Mapping] = Counter()
    for start, size in _large_buffers(walk, is_counted):
        stop = start + size
        overlapping = slice(max(bisect.bisect(starts, start) - 1, 0), bisect.bisect(starts, stop))
        for mapping in mappings[overlapping]:
            low, high = max(start, mapping.start), min(stop, mapping.stop)
            if low < high and mapping.kind != "code":
                # Of a file, the system only tells which pages some process has read.
                absent = 0 if mapping.kind == "file" else absent_bytes(low, high)
                present[mapping] += high - low - absent
            total -= max(high - low, 0)
    return max(total, 0) + sum(min(size, mapping.resident) for mapping, size in present.items())


def _large_buffers(walk: Walk, is_counted: Mask) -> Iterator[tuple[int, int]]:
    """The address and size of each large piece of data that may be reserved but not resident."""
    is_large = is_counted & (walk.sizes >= _LARGE_BUFFER)
    arrays = walk.ndarrays[walk.owns_data & is_large[walk.ndarrays]]
    addresses = ndarrays.data_addresses(walk.addresses(arrays)).tolist()
    yield from zip(addresses, map(ndarrays.nbytes_of, walk.pick(arrays)), strict=True)
    large = where(is_large)
    for node in large[walk.types[large] == walk.type_table.number_of(bytes)].tolist():
        yield id(walk.objects[node]), len(walk.objects[node])
    places = large[large >= walk.first_buffer] - walk.first_buffer
    places = places[walk.buffers.starts[places] != 0]
    yield from zip(
        walk.buffers.starts[places].tolist(), walk.buffers.sizes[places].tolist(), strict=True
    )


def split(figures: Figures, objects: int, garbage: int) -> ProcessMemory:
    """No part is larger than what the better known ones leave, as when some is swapped out."""
    claims = {
        "code": figures.code,
        "objects": objects,
        "garbage": garbage,
        _FREE: figures.allocator_free,
        "unexplained": figures.rss,
    }
    sizes, left = {}, figures.rss
    for name, claim in claims.items():
        if claim is not None:
            sizes[name] = min(claim, left)
            left -= sizes[name]
    cuda = figures.cuda
    return ProcessMemory(
        rss_bytes=figures.rss,
        parts=FrozenDict((name, sizes[name]) for name in PARTS if name in sizes),
        cuda_allocated_bytes=cuda.in_use if cuda else None,
        cuda_reserved_bytes=cuda.in_use + cuda.free if cuda else None,
        children=figures.family[0],
        with_children_bytes=figures.family[1],
    )


def less_trimmed(
    start: ProcessMemory, untrimmed: ProcessMemory, end: ProcessMemory
) -> ProcessMemory:
    """The `start` of a block, plus the free memory that was returned just before and has come back.

    A loop's temporaries take that up again at once, which is no growth of the program's making.
    """
    if _FREE not in start.parts:
        return start
    regained = min(untrimmed.parts.get(_FREE, 0), end.parts.get(_FREE, 0)) - start.parts[_FREE]
    if regained <= 0:
        return start
    parts = FrozenDict({**start.parts, _FREE: start.parts[_FREE] + regained})
    return replace(start, rss_bytes=start.rss_bytes + regained, parts=parts)
