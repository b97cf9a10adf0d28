"""Releases handles in a sealed copy of the process, and tries again without any that fails."""

import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...._runtime.allocators import malloc_usage
from ...._runtime.cpython import instances
from ...kernels.codes import Mask, Nodes, Sizes
from ...kernels.vectors import run_starts, where
from . import seal, sealed_copy
from .release import Results, release_all
from .sealed_copy import Ending

TIME_LIMIT = 3.0
# A class is given up after so many failures, or at its first once so many limits have been spent.
_FAILURES_OF_A_CLASS, _LIMITS_SPENT = 10, 2.5
# Another thread may have been inside malloc at the moment of the copy.
_FALSE_STARTS = 10

_UNSUPPORTED = "native=True cannot measure it here: that needs Linux with glibc 2.33 or later."
_UNSEALED = "native=True did not run: this system does not let a copy of the process be sealed."
_NO_START = "native=True did not run: the sealed copy of the process could not start."
_FAILURES = {
    Ending.WAITED: "native=True could not measure it: its destructor waits for another thread.",
    Ending.CRASHED: "native=True could not measure it: its destructor crashed in the sealed copy.",
    Ending.TIMED_OUT: "native=True could not measure it: its destructor ran past the time limit.",
}
_GIVEN_UP = "native=True could not measure it: the destructors of others of its class failed."


@dataclass
class Outcome:
    """The columns of `Results`, with an entry for each object."""

    freed: Sizes
    resident: Sizes
    is_kept: Sizes
    failures: dict[int, str] = field(default_factory=dict)
    # The watched blocks that were not written to.
    untouched: set[int] = field(default_factory=set)
    # The addresses that were free in the end, sorted; None if the copy could not list them.
    free: tuple[Sizes, Sizes] | None = None

    def is_free(self, addresses: list[int]) -> Mask:
        if self.free is None:
            return np.zeros(len(addresses), bool)
        starts, stops = self.free
        places = starts.searchsorted(addresses, "right") - 1
        return (places >= 0) & (np.array(addresses, np.int64) < stops[places])


def probe(addresses: Sizes, types: Nodes, blocks: Sizes) -> Outcome | str:
    """Release these held objects in order, or say why that cannot be done at all.

    `blocks` has a row of starts and a row of sizes, of blocks to watch for writes.
    """
    if not (seal.is_supported() and instances.LAYOUT_KNOWN and malloc_usage()):
        return _UNSUPPORTED
    outcome = Outcome(*np.zeros((3, len(addresses)), np.int64))
    is_left = np.ones(len(addresses), bool)
    failed: Counter[int] = Counter()
    false_starts, is_thorough, started = 0, False, time.monotonic()
    while len(left := where(is_left)):
        try:
            ending, results = _attempt(addresses[left], types[left], blocks, is_thorough)
        except OSError as error:
            return f"native=True did not run: the process could not be copied ({error.strerror})."
        if ending is Ending.UNSEALED:
            return _UNSEALED
        is_late = time.monotonic() - started > _LIMITS_SPENT * TIME_LIMIT
        if results.has_missed_objects:
            is_thorough = True
            continue
        if results.begun() > len(left):
            outcome.freed[left], outcome.resident[left] = results.freed, results.resident
            outcome.is_kept[left] = results.is_kept
            outcome.untouched = set(blocks[0, results.is_untouched != 0].tolist())
            if count := results.range_count:
                order = results.starts[:count].argsort()
                outcome.free = results.starts[order], results.stops[order]
            break
        if not results.begun():
            if (false_starts := false_starts + 1) == _FALSE_STARTS or is_late:
                return _NO_START
            continue
        culprit = int(left[results.begun() - 1])
        # A destructor that calls exit looks like a copy that has finished.
        outcome.failures[culprit] = _FAILURES.get(ending, _FAILURES[Ending.CRASHED])
        is_left[culprit] = False
        failed[number := int(types[culprit])] += 1
        if failed[number] == _FAILURES_OF_A_CLASS or is_late:
            alike = where(is_left & (types == number))
            outcome.failures |= dict.fromkeys(alike.tolist(), _GIVEN_UP)
            is_left[alike] = False
    return outcome


def _attempt(
    addresses: Sizes, types: Nodes, blocks: Sizes, is_thorough: bool
) -> tuple[Ending, Results]:
    firsts = run_starts(types).tolist()
    runs = list(map(range, firsts, [*firsts[1:], len(types)]))
    results = Results(len(addresses), blocks.shape[1])
    work = partial(release_all, addresses, runs, blocks, results, is_thorough=is_thorough)
    return sealed_copy.run(work, results.mapping, results.begun, TIME_LIMIT), results
