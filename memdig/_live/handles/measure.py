"""Measures objects by destroying them in sealed copies of the process.

A first copy shows what to look at more closely: the batches that hold something large, and the
counts of references that fell. A second one gives the figures.
"""

import ctypes
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..._runtime import pointers, usage
from ..._runtime.copies import guards, seal, sealed
from ..._runtime.copies.release import MOST_WATCHED, Freed, Outcome, Plan, Weigh, release
from ..._runtime.copies.sealed import Ending
from ..._runtime.cpython import classes
from ..._runtime.memory import WORD
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import run_lengths, run_starts, where
from .kinds import Pointers

_BATCHES_OF_A_CLASS, _STANDS_OUT = 128, 64 * 1024
_NEGLIGIBLE_OBJECTS, _NEGLIGIBLE_SHARED = 256, 32 * 1024
_FAILURES_OF_A_CLASS, _FAILURES_IN_ALL = 10, 100
# Another thread may have been inside malloc at the moment of the copy.
_FALSE_STARTS = 50
_COPY_BYTES = 8 * 1024 * 1024

_FAILURES = {
    Ending.WAITED: "its destructor waits for another thread",
    Ending.TIMED_OUT: "its destructor ran past the time limit",
}
_CRASHED = "its destructor crashed in the sealed copy"
_GIVEN_UP = "the destructors of others of its class failed"


class NoCopy(Exception):
    """Nothing can be measured. Its text is the reason, as a clause."""


@dataclass(frozen=True, kw_only=True)
class Measured:
    """Columns with an entry for each object. The members of a batch have equal shares."""

    # The fields of `Freed`, with what lives on added to `python`.
    freed: Sizes
    is_kept: Mask
    # It keeps something alive that outlived it. That is in `freed` unless it `is_unweighed`.
    is_shared: Mask
    is_unweighed: Mask
    # It points into memory of an allocator that is not known here.
    is_in_pool: Mask
    # It points at something other than a Python object.
    has_native_target: Mask
    failures: dict[int, str]
    is_block_freed: Mask


def measure(
    objects: Sizes,
    types: Nodes,
    targets: Pointers,
    blocks: Sizes,
    is_new: Callable[[Sizes], Mask],
    weigh: Weigh,
    *,
    despite_mpi: bool,
) -> Measured:
    """`objects` are addresses, in order, with those of one class together. It raises NoCopy."""
    if reason := guards.refusal(_COPY_BYTES, despite_mpi=despite_mpi) or _unsupported():
        raise NoCopy(reason)
    copies = _Copies(objects, types, targets, blocks, is_new, weigh)
    outcome = copies.run()
    copies.watched = outcome.written_objects
    copies.reads_python = outcome.python_bytes > _NEGLIGIBLE_OBJECTS
    copies.counts, is_co_owner = _lowered_counts(targets, outcome, len(objects))
    copies.split_large_batches(outcome)
    while copies.split_large_batches(outcome := copies.run()):
        pass

    freed, is_kept = copies.shares(outcome.freed), np.zeros(len(objects), bool)
    is_kept[copies.order] = outcome.is_kept
    survivors = copies.shares(outcome.survivors[:, None])[:, 0]
    if survivors.clip(0).sum() > _NEGLIGIBLE_SHARED:  # else it is only some library's trifles
        freed[:, Freed._fields.index("python")] += survivors.clip(0)
    is_changed = (outcome.before != outcome.after).any(axis=1)
    frees_nothing = freed[targets.places, Freed._fields.index("malloc")] <= 0
    is_still_there = (outcome.after[:, 0] != -1) | (outcome.before[:, 0] == -1)
    in_pool = outcome.is_unexplained & ~outcome.is_object & is_still_there

    def of_objects(is_so: Mask) -> Mask:
        return np.bincount(targets.places[is_so], minlength=len(objects)) > 0

    is_much = freed.sum(axis=1) > _NEGLIGIBLE_SHARED
    is_unsure = copies.has_given_up_sharing or not sealed.can_read_pages()
    return Measured(
        freed=freed,
        is_kept=is_kept,
        is_shared=(is_co_owner & is_much) | (survivors > _NEGLIGIBLE_SHARED) | is_unsure,
        is_unweighed=survivors < 0,
        is_in_pool=of_objects(in_pool & (is_changed | frees_nothing)),
        has_native_target=of_objects(~outcome.is_object),
        failures=copies.failures,
        is_block_freed=outcome.is_block_freed,
    )


def _unsupported() -> str | None:
    if not seal.is_supported():
        return "that needs Linux on x86-64 or aarch64"
    if classes.FREE_SLOT is None:
        return "this build of Python lays its objects out in an unknown way"
    if usage.malloc_usage() is None:
        if hasattr(ctypes.pythonapi, "gnu_get_libc_version") and hasattr(
            ctypes.pythonapi, "mallinfo2"
        ):
            return "another allocator, such as jemalloc, has taken the place of glibc's malloc"
        return "that needs glibc 2.33 or later"
    return None


def _lowered_counts(
    targets: Pointers, outcome: Outcome, count: int
) -> tuple[tuple[tuple[int, int], ...], Mask]:
    """Where handles only lowered a count, as of a shared_ptr or an Arc: by how much, and whose.

    A copy that starts with that much there frees what they share with others.
    """
    before, after = (words.view(np.int32) for words in (outcome.before, outcome.after))
    _, which, sharers = np.unique(targets.targets, return_inverse=True, return_counts=True)
    drops = before.astype(np.int64) - after
    is_count = (drops > 0) & (drops <= sharers[which, None]) & (after > 0)
    is_count &= ((drops != 0).sum(axis=1) == 1)[:, None]
    is_count &= ~(outcome.is_object | outcome.is_unexplained)[:, None]
    rows, lanes = is_count.nonzero()
    addresses = targets.targets[rows] + lanes * before.itemsize
    counts = tuple(zip(addresses.tolist(), drops[rows, lanes].tolist(), strict=True))
    return counts, np.bincount(targets.places[rows], minlength=count) > 0


@dataclass
class _Copies:
    """Makes copies until one has destroyed all the objects but those whose destructors fail."""

    objects: Sizes
    types: Nodes
    targets: Pointers
    blocks: Sizes
    is_new: Callable[[Sizes], Mask]
    weigh: Weigh
    watched: Sizes | None = None
    counts: tuple[tuple[int, int], ...] = ()
    reads_python: bool = False
    has_given_up_sharing: bool = False
    failures: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.order = np.arange(len(self.objects))
        # Each object's batch is known by the place of its first member.
        self._batches = self.order.copy()
        self._suspects: set[int] = set()
        self._failed: Counter[int] = Counter()
        starts = run_starts(self.types)
        for start, length in zip(starts, run_lengths(starts, len(self.types)), strict=True):
            self._split(self.order[start : start + length])

    def run(self) -> Outcome:
        false_starts = 0
        while True:
            ending, channel = self._attempt()
            if (outcome := channel.received()) is not None:
                return outcome  # type: ignore[no-any-return]
            if ending is Ending.FINISHED and not channel.step:
                raise NoCopy("the allocator's figures were wrong for a probe of known size")
            if ending is Ending.UNSEALED:
                raise NoCopy("this system does not let a copy of the process be sealed")
            if ending is Ending.NO_ROOM:
                raise NoCopy(guards.NO_ROOM)
            if not channel.step:
                if (
                    false_starts := false_starts + 1
                ) == _FALSE_STARTS or ending is Ending.TIMED_OUT:
                    raise NoCopy("the sealed copy of the process could not start")
            elif self.watched is not None and (self.counts or channel.step > len(self.order)):
                if self.has_given_up_sharing:
                    raise NoCopy("the sealed copy of the process could not finish")
                self.counts, self.watched, self.has_given_up_sharing = (), self.watched[:0], True
            elif channel.step > len(self.order):
                raise NoCopy("the sealed copy of the process could not finish")
            else:
                self._blame(int(self.order[channel.step - 1]), ending)

    def shares(self, by_batch: Sizes) -> Sizes:
        sizes = run_lengths(self._firsts, len(self.order))
        shares = np.zeros((len(self.objects), by_batch.shape[1]), np.int64)
        shares[self.order] = (by_batch // sizes[:, None]).repeat(sizes, axis=0)
        return shares

    def split_large_batches(self, outcome: Outcome) -> bool:
        """Say whether any held far more than the others of its class, so that a member may."""
        sizes = run_lengths(self._firsts, len(self.order))
        totals = outcome.freed.sum(axis=1) + outcome.survivors
        types, is_large = self.types[self.order[self._firsts]], np.zeros(len(sizes), bool)
        for number in set(types[sizes > 1].tolist()):
            usual = np.median((totals / sizes)[types == number])
            is_large |= (types == number) & (totals > 1.5 * usual * sizes + _STANDS_OUT)
        for batch in where(is_large := is_large & (sizes > 1)).tolist():
            self._split(self.order[self._firsts[batch] :][: sizes[batch]])
        return bool(is_large.any())

    def _split(self, places: Sizes) -> None:
        step = -(-len(places) // _BATCHES_OF_A_CLASS)
        self._batches[places] = places[np.arange(len(places)) // step * step]

    def _attempt(self) -> tuple[Ending, sealed.Channel]:
        self._firsts = run_starts(self._batches[self.order])
        plan = Plan(
            objects=self.objects[self.order],
            firsts=self._firsts,
            targets=self.targets.targets,
            is_unexplained=self.targets.kinds == pointers.UNEXPLAINED,
            blocks=self.blocks,
            is_new=self.is_new,
            weigh=self.weigh,
            watched=self.watched,
            counts=self.counts,
            reads_python=self.reads_python,
        )
        entries = len(self.objects) + len(plan.targets) + len(self.blocks)
        channel = sealed.Channel((2 * MOST_WATCHED + 10 * entries) * WORD)
        try:
            return sealed.run(partial(release, plan, channel), channel), channel
        except OSError as error:
            raise NoCopy(f"the process could not be copied ({error.strerror})") from None

    def _blame(self, culprit: int, ending: Ending) -> None:
        """It goes first once, as it may need a handle that went before it, or have met a lock."""
        self.order = self.order[self.order != culprit]
        if culprit not in self._suspects and ending is not Ending.TIMED_OUT:
            self._suspects.add(culprit)
            self.order = np.r_[culprit, self.order]
            self._batches[culprit] = -1 - culprit
            if len(self._suspects) <= _FAILURES_IN_ALL:
                return
            self.order = self.order[1:]
        self.failures[culprit] = _FAILURES.get(ending, _CRASHED)
        number = int(self.types[culprit])
        self._failed[number] += _FAILURES_OF_A_CLASS // 2 if ending is Ending.TIMED_OUT else 1
        if self._failed[number] >= _FAILURES_OF_A_CLASS or len(self._suspects) > _FAILURES_IN_ALL:
            is_alike = self.types[self.order] == number
            self.failures |= dict.fromkeys(self.order[is_alike].tolist(), _GIVEN_UP)
            self.order = self.order[~is_alike]
