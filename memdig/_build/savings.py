"""Ways to save memory, for live and stored arrays alike, and which of them are worth a finding.

A source gives advice about a place of its own kind, such as a node. Only the places of the advice
that is kept have their paths spelled.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from .._model.records import Finding
from .._model.units import format_size
from .._values.data_advice import MOST_NONZERO
from .folding import SMALLEST_FOLD

P = TypeVar("P")
Named = TypeVar("Named", contravariant=True)

SMALLEST_SAVING = 64 * 1024
SMALLEST_SHARE = 0.01
MOST_PER_CODE = 50
# Savings this small are still gathered, since like siblings add up.
SMALLEST_PART = 256
# How the names of types end whose items are columns. Those are like siblings, whatever their names.
TABLE_TYPES = (".DataFrame", ".Table", ".RecordBatch")
_LARGEST_INT32 = 2**31 - 1
_CATEGORY_BYTES = 80  # besides its text: about a Python string, or a place in a hash table


@dataclass(frozen=True)
class Advice(Generic[P]):
    """It folds into one finding only with advice that has the same `remedy`."""

    code: str
    place: P
    saving: int
    message: str
    remedy: str = ""


class Paths(Protocol[Named]):
    def path(self, place: Named, /) -> str: ...

    def pattern(self, place: Named, /) -> str:
        """The path with `*` where those of its like siblings differ."""


def folded_advice(advice: Iterable[Advice[P]], paths: Paths[P]) -> Iterator[Finding]:
    """Like siblings make one finding."""
    alike: dict[tuple[str, str, str], list[Advice[P]]] = defaultdict(list)
    for each in advice:
        if each.saving >= SMALLEST_PART:
            alike[each.code, paths.pattern(each.place), each.remedy].append(each)
    for (code, pattern, _), group in alike.items():
        for members in [group] if len(group) >= SMALLEST_FOLD else ([each] for each in group):
            if (saving := sum(each.saving for each in members)) < SMALLEST_SAVING:
                continue
            largest = max(members, key=lambda each: each.saving)
            path, message = paths.path(largest.place), largest.message
            if len(members) > 1:
                path, message = pattern, f"At {path} and {len(members) - 1:,} like it: {message}"
            yield Finding(code=code, path=path, message=message, saving_bytes=saving)


def worth_saying(savings: Iterable[Finding], total: int) -> Iterator[Finding]:
    by_code: dict[str, list[Finding]] = defaultdict(list)
    for finding in savings:
        if (finding.saving_bytes or 0) >= SMALLEST_SAVING:
            by_code[finding.code].append(finding)
    for found in by_code.values():
        if sum(each.saving_bytes or 0 for each in found) >= SMALLEST_SHARE * total:
            yield from sorted(found, key=lambda each: -(each.saving_bytes or 0))[:MOST_PER_CODE]


def pinned_buffer(
    views: Sequence[P], needed: int, size: int, copy: str, *, on_disk: int | None = None
) -> Iterator[Advice[P]]:
    """For views that need this much of a buffer's size. `copy` is how to copy one."""
    if not size or 2 * needed > size:
        return
    more = f", with {len(views) - 1:,} more," if len(views) > 1 else ""
    needs, whole = f"{more} needs {format_size(needed)} but", format_size(size)
    saving = size - needed
    if on_disk is None:
        fix = f"replace {'each' if more else 'it'} with {copy}"
        message = f"This view{needs} keeps {whole} alive; {fix}."
    else:
        saving, whose = on_disk * saving // size, "each one's" if more else "its"
        fix = f"save {whose} {copy} instead"
        message = f"This slice{needs} was saved with its whole storage of {whole}; {fix}."
    yield Advice("pinned-buffer", views[0], saving, message, copy)


def duplicate(place: P, original: str, size: int, *, in_file: bool) -> Advice[P]:
    fix = "; use that array here instead, unless one of them is written to"
    if in_file:
        fix = ", so they are saved twice; if the two are meant to be one, save one"
    return Advice("duplicate", place, size, f"It has the same contents as {original}{fix}.")


def downcast(place: P, count: int, itemsize: int, dtype: np.dtype[Any], fix: str) -> Advice[P]:
    fits = "is 0 or 1, so use bool" if dtype.kind == "b" else f"fits {dtype} exactly"
    saving = count * (itemsize - dtype.itemsize)
    return Advice("downcast", place, saving, f"Every value {fits}; {fix}.", fix)


def category(
    place: P, count: int, distinct: Collection[str], size: int, code_bytes: int, fix: str
) -> Iterator[Advice[P]]:
    """If a code for each of `count` texts would halve the `size` that they have now."""
    encoded = count * code_bytes + sum(len(text) + _CATEGORY_BYTES for text in distinct)
    if 2 * encoded <= size:
        values = "value" if len(distinct) == 1 else "values"
        message = f"Its {count:,} texts have {len(distinct):,} distinct {values}; {fix}."
        yield Advice("category", place, size - encoded, message, fix)


def mostly_zero(
    place: P, shape: Sequence[int], itemsize: int, nonzero: int, size: int, fix: str
) -> Iterator[Advice[P]]:
    """If a sparse (CSR) matrix would halve the `size` that the array has now."""
    count, rows = math.prod(shape), shape[0] if len(shape) > 1 else 1
    index_bytes = 4 if max(nonzero, rows, count // rows) <= _LARGEST_INT32 else 8
    as_csr = nonzero * (itemsize + index_bytes) + (rows + 1) * index_bytes
    if nonzero <= MOST_NONZERO * count and 2 * as_csr <= size:
        message = f"Only {nonzero / count:.1%} of it is not zero; {fix}."
        yield Advice("mostly-zero", place, size - as_csr, message, fix)
