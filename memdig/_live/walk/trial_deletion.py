"""Finds which objects would go with the walked ones, the way the garbage collector does.

An object that has more references than the walked objects and its fellows account for is held from
outside, and so is all that it leads to.
"""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from ..._introspect import fields
from ..kernels.codes import FIELDS
from ..kernels.vectors import CHUNK
from .plans import facts_about

ById = dict[int, Any]


def referents(objects: Sequence[object]) -> list[Any]:
    """Every reference that these objects hold, with repeats."""
    found = gc.get_referents(*objects)
    kinds = list(map(id, map(type, objects)))
    for kind, cls in dict(zip(kinds, map(type, objects), strict=True)).items():
        if facts_about(cls).mode & FIELDS:
            hidden = fields.hidden_from_collector(cls).values()
            for obj in compress(objects, map(kind.__eq__, kinds)):
                found += fields.values(obj, hidden)
    return found


def closure(starts: list[Any], only_new: Callable[[list[Any]], Iterable[Any]]) -> ById:
    """All that the starts lead to, through the objects that `only_new` lets by."""
    found: ById = {}
    refused: set[int] = set()
    level = starts
    while level:
        fresh = dict(zip(map(id, level), level, strict=True))
        met = [obj for key, obj in fresh.items() if key not in found and key not in refused]
        passed = list(only_new(met))
        refused.update(fresh)
        found.update(zip(map(id, passed), passed, strict=True))
        level = referents(passed)
    return found


def held_from_outside(
    tried: ById, walked: Iterable[list[Any]], explained: Counter[int]
) -> set[int]:
    """The ids of the tried objects that would outlive the walked ones, which come in batches.

    `explained` counts memdig's own references, other than those from `tried`. The caller must
    hold no more.
    """
    for batch in walked:
        _count_references(batch, tried, explained)
    for start in range(0, len(keys := list(tried)), CHUNK):
        _count_references([tried[key] for key in keys[start : start + CHUNK]], tried, explained)
    counts = _reference_counts(tried)
    held = [tried[key] for key in keys if counts[key] - _OWN_REFERENCES > explained[key]]
    return set(closure(held, lambda met: [obj for obj in met if id(obj) in tried]))


def _count_references(sources: list[Any], tried: ById, explained: Counter[int]) -> None:
    explained.update(filter(tried.__contains__, map(id, referents(sources))))


def _reference_counts(objects: ById) -> dict[int, int]:
    return dict(zip(objects, map(sys.getrefcount, objects.values()), strict=True))


_OWN_REFERENCES = _reference_counts({0: object()})[0]
