"""Finds the references that adapters do not follow, such as a DataFrame's to its BlockManager.

What such a reference leads to is a part of its owner, and is not held from C.
"""

import gc
from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from ..._runtime.cpython import classes
from ..._runtime.memory import type_addresses, words_in
from ..._runtime.pointers import field_offsets
from .. import adapters
from ..adapters.contents import Contents
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import positions_in, where
from .tracked import addresses_of, pick


class Skipped:
    """Each such reference has a place in `owners` and one in `targets`, which are addresses."""

    def __init__(self, described: list[Any], find: Callable[[Sizes], Nodes]) -> None:
        described = [obj for obj in described if type(obj) is not Contents]
        sources, owners = described, addresses_of(described)
        seen: list[tuple[Sizes, Sizes]] = []
        passed_by = []
        for depth in range(3):  # it, its `__dict__`, and the dicts in that
            each = list(map(gc.get_referents, sources))
            referents = list(chain.from_iterable(each))
            owners, targets = owners.repeat(list(map(len, each))), addresses_of(referents)
            at = where(find(targets) < 0)
            seen.append((owners[at], targets[at]))
            if depth < 2:
                at = at[_by_type(pick(referents, at), lambda cls: classes.inherits(cls, dict))]
                at = at[np.unique(targets[at], return_index=True)[1]]
                sources, owners = pick(referents, at), owners[at]
                passed_by.append(targets[at])
        # The dicts that hold the attributes which an adapter names.
        self.dicts: Sizes = np.concatenate(passed_by)
        owners, targets = map(np.concatenate, zip(*seen, strict=True))

        # A pointer that the collector is not told of may be a borrowed one, so it counts once.
        field_owners, fields = _fields(described)
        fields, first = np.unique(fields, return_index=True)
        is_new = ~np.isin(fields, targets)
        self.owners: Sizes = np.concatenate([owners, field_owners[first[is_new]]])
        self.targets: Sizes = np.concatenate([targets, fields[is_new]])

    def among(self, addresses: Sizes) -> tuple[Sizes, Nodes]:
        """For each reference to one of some sorted addresses, its owner and that one's place."""
        places = positions_in(addresses, self.targets)
        return self.owners[places >= 0], places[places >= 0]


def are_kept_by_owners(objects: list[Any]) -> Mask:
    """Whether each has a reference from its own C++ object, as its library's adapter says."""
    names = adapters.hooks("KEPT_BY_NATIVE_CODE")
    return _by_type(objects, lambda cls: classes.dotted_name(classes.native_base(cls)) in names)


def _by_type(objects: list[Any], test: Callable[[type], bool]) -> Mask:
    """The test of each object's type, made once for each type."""
    types = type_addresses(addresses_of(objects))
    _, firsts, which = np.unique(types, return_index=True, return_inverse=True)
    return np.array([test(type(obj)) for obj in pick(objects, firsts)], bool)[which]


def _fields(objects: list[Any]) -> tuple[Sizes, Sizes]:
    """The words of these objects' C structs, each with its object's address."""
    by_class: dict[int, list[Any]] = defaultdict(list)
    for key, obj in zip(type_addresses(addresses_of(objects)).tolist(), objects, strict=True):
        by_class[key].append(obj)
    owners, words = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for alike in by_class.values():
        addresses = addresses_of(alike)
        for offset in field_offsets(classes.native_base(type(alike[0]))):
            owners.append(addresses)
            words.append(words_in(type(alike[0]), addresses, offset))
    return np.concatenate(owners), np.concatenate(words)
