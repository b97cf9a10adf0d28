"""A bounded look behind a handle: it follows whatever resembles a pointer, and only reads.

It overcounts what is shared, so it cannot size a large handle. But when it runs out of pointers
early, it has shown that the handle is small.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice

import numpy as np

from ...kernels.codes import Nodes, Sizes
from .heap import NO_BLOCK, UNKNOWN_BLOCK, Heap
from .object_fields import Pointers
from .targets import Targets

LITTLE = 256 * 1024
_BYTES_A_BLOCK, _MOST_BLOCKS = 85, 10_000
# Once a walk's looks have taken in this many blocks, each further one gets only a few.
_MOST_BLOCKS_IN_ALL, _FEW_BLOCKS = 25_000, 100
_COST_OF_A_LOOK, _ALIGNMENT = 5, 16


@dataclass(frozen=True)
class Sight:
    """What one look saw. `found` has the cost of each block, by its address."""

    found: dict[int, int]
    # How many of them are one pointer away, two away, and so on.
    levels: list[int]
    # It stopped at this address in an unknown allocator's memory, or at the end of its allowance.
    unknown: int = 0
    gave_up: bool = False

    @cached_property
    def size(self) -> int:
        return sum(self.found.values())

    @property
    def nearest(self) -> list[int]:
        """The blocks that the handle itself points to."""
        return list(islice(self.found, self.levels[0] if self.levels else 0))

    @property
    def is_little(self) -> bool:
        return not (self.unknown or self.gave_up)


class Looker:
    """The looks of one walk. What one has found to be little, the others do not count again."""

    def __init__(
        self, find: Callable[[Sizes], Nodes], counted: Callable[[], set[int]], little: int
    ) -> None:
        """A look gives up after `little` bytes."""
        self._find, self._counted, self._little = find, counted, little
        self._settled: set[int] = set()
        self._blocks_left = _MOST_BLOCKS_IN_ALL

    @cached_property
    def targets(self) -> Targets:
        return Targets(self._counted)

    @property
    def heap(self) -> Heap:
        return self.targets.heap

    @property
    def is_spent(self) -> bool:
        return self._blocks_left <= 0

    def look(self, pointers: Pointers, *, with_objects: bool) -> Sight:
        """`with_objects` is for a class that does not show the collector the objects it holds."""
        most = min(_MOST_BLOCKS, self._little // _BYTES_A_BLOCK, self._blocks_left)
        return self._noted(self._search(pointers, with_objects, max(most, _FEW_BLOCKS)))

    def peek(self, pointers: Pointers) -> Sight:
        """A look at only a few blocks."""
        return self._noted(self._search(pointers, False, _FEW_BLOCKS))

    def glance(self, pointers: Pointers) -> Sight:
        """Only the blocks that start at these very addresses, and are no Python objects."""
        found = {}
        for at in pointers.keys() - self._settled:
            block, cls = self.targets.at(at, 0, with_objects=False)
            if block.start == at and not cls:
                found[at] = block.size & -_ALIGNMENT
        return self._noted(Sight(found, [len(found)]))

    def is_borrowed(self, pointers: Pointers) -> bool:
        """Whether one leads into the middle of some block on the heap."""
        return any(
            self.heap.block_at(at, following) is NO_BLOCK
            and self.heap.is_allocated(at)
            and not self.targets.type_at(at)
            for at, following in pointers.items()
        )

    def _noted(self, sight: Sight) -> Sight:
        self._blocks_left -= len(sight.found) + _COST_OF_A_LOOK
        if sight.is_little:
            self._settled.update(sight.found)
        return sight

    def _search(self, pointers: Pointers, with_objects: bool, allowance: int) -> Sight:
        targets, size = self.targets, 0
        found: dict[int, int] = {}
        levels: list[int] = []
        met: set[int] = set()
        while fresh := [at for at in pointers if at not in met]:
            met.update(fresh)
            # Memory is reused without being cleared, so a further pointer may be a stale one.
            is_nearest = not levels
            levels.append(0)
            further: Pointers = {}
            for at in compress(fresh, self._find(np.array(fresh, np.int64)) < 0):
                block, cls = targets.at(at, pointers[at], with_objects=with_objects or is_nearest)
                if block is UNKNOWN_BLOCK and (is_nearest or targets.is_buffer(at, pointers[at])):
                    return Sight(found, levels, unknown=at)
                if block.size <= 0 or block.start in found or block.start in self._settled:
                    continue
                found[block.start] = block.cost
                size += block.cost
                levels[-1] += 1
                if size > self._little or len(found) > allowance:
                    return Sight(found, levels, gave_up=True)
                further |= targets.inside(block, at, pointers[at], cls)
            pointers = further
        return Sight(found, levels)
