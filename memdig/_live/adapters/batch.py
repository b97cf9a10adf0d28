"""Adapters that describe many objects of one type at once, in columns.

An adapter of one object makes a `Contents` each time, which takes far longer than walking a plain
object. That matters for types that come in thousands, such as tensors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat
from operator import is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .contents import Contents

Ints = NDArray[np.integer[Any]]
Sizes = NDArray[np.int64]
# A value for each object, or one for them all.
Numbers = Sequence[int] | Ints | int
# Places in `Batch.objects`. None is all of them.
Places = Sequence[int] | Ints | None


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Columns for `report.arrays`, each as long as the batch.

    `details(i)` is called only if row i's data is wanted, for its `read`, `backing` and `type`.
    """

    shapes: Sequence[Sequence[int]]
    dtypes: Sequence[str | None]
    nbytes: Sequence[int] | Ints
    is_view: Sequence[bool] | NDArray[np.bool_]
    details: Callable[[int], Contents]


class Batch:
    """Objects of exactly one type, and what their adapter has said about them.

    The methods mirror the fields of `Contents`. Only what they name is followed, as if `sealed`.
    Each takes a column with a value for each object, or for each of the places `at`.
    """

    def __init__(self, objects: list[Any], *, wants_rows: bool) -> None:
        self.objects, self.wants_rows = objects, wants_rows
        self.references: list[tuple[Ints, str | list[str], list[Any], str]] = []
        self.claims: list[tuple[Ints, Sizes, Sizes, str]] = []
        self.overheads: Sizes = np.zeros(len(objects), np.int64)
        self.rows: Rows | None = None
        self.items: list[tuple[int, str, list[Any]]] = []
        self.parts: list[tuple[Ints, str | Sequence[str], str, Batch]] = []
        self.subsets: list[tuple[Ints, Batch]] = []
        self.singles: list[tuple[int, Callable[[Any], Contents]]] = []

    def children(self, steps: str | Sequence[str], found: Sequence[Any], at: Places = None) -> None:
        """Follow these objects, but None. A step is whole, as ".grad"; `at` may repeat a place."""
        self._refer(steps, found, at, "children")

    def internals(
        self, steps: str | Sequence[str], found: Sequence[Any], at: Places = None
    ) -> None:
        self._refer(steps, found, at, "internals")

    def backing(self, found: Sequence[Any], at: Places = None, step: str = "<backing>") -> None:
        self._refer(step, found, at, "backing")

    def all_backing(self, found: Sequence[Sequence[Any]]) -> None:
        """`backing` for objects that may each have several."""
        found = [[part for part in parts if part is not None] for parts in found]
        counts = list(map(len, found))
        steps = [step for count in counts for step in backing_steps(count)]
        places = np.arange(len(found)).repeat(counts)
        self._refer(steps, list(chain.from_iterable(found)), places, "backing")

    def indexed(self, prefix: str, items: list[Any], place: int) -> None:
        """Follow one object's many items, whose steps are `prefix[0]` and so on."""
        self.items.append((place, prefix, items))

    def buffers(self, addresses: Numbers, sizes: Numbers, kind: str, at: Places = None) -> None:
        """Claim memory. An address of 0 is for memory that nothing else can share."""
        places = self._places(at)
        self.claims.append((places, _column(addresses, places), _column(sizes, places), kind))

    def overhead(self, sizes: Numbers) -> None:
        self.overheads += sizes

    def part(self, steps: str | Sequence[str], type_name: str, at: Places = None) -> "Batch":
        """Give each object a child that is no Python object; describe it in the batch returned."""
        places = self._places(at)
        self.parts.append((places, steps, type_name, part := self._batch_of(places)))
        return part

    def subset(self, at: Places) -> "Batch":
        """A batch of some of the objects, such as those that are simple enough for columns."""
        places = self._places(at)
        self.subsets.append((places, some := self._batch_of(places)))
        return some

    def one_by_one(self, describe: Callable[[Any], Contents], at: Places = None) -> None:
        """Leave these objects to an ordinary adapter."""
        self.singles += zip(self._places(at).tolist(), repeat(describe))

    def _refer(
        self, steps: str | Sequence[str], found: Sequence[Any], at: Places, role: str
    ) -> None:
        places = self._places(at)
        if len(found) != len(places):
            raise ValueError(f"{len(found)} objects were given for {len(places)} places")
        is_there = list(map(is_not, found, repeat(None)))
        if any(is_there):
            kept = steps if isinstance(steps, str) else list(compress(steps, is_there))
            self.references.append((places[is_there], kept, list(compress(found, is_there)), role))

    def _batch_of(self, places: Ints) -> "Batch":
        objects = list(map(self.objects.__getitem__, places.tolist()))
        return Batch(objects, wants_rows=self.wants_rows)

    def _places(self, at: Places) -> Ints:
        return np.arange(len(self.objects)) if at is None else np.asarray(at, np.intp)


def backing_steps(count: int) -> list[str]:
    return ["<backing>"] if count == 1 else [f"<backing {at}>" for at in range(count)]


def _column(values: Numbers, places: Ints) -> Sizes:
    column = np.empty(len(places), np.int64)
    column[:] = values
    return column


@dataclass(frozen=True)
class Batched:
    """Marks an entry of `ADAPTERS` as a function that fills in a `Batch`.

    If it raises, nothing that it said counts, and the objects are tried again in smaller batches,
    so that only the one at fault is unmeasured.
    """

    describe: Callable[[Batch], None]
