"""The objects that the collector tracks, taken so that other threads come to no harm."""

import gc
import operator
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import chain, compress, repeat, starmap
from typing import Any

import numpy as np

from ..._runtime.memory import addresses_of as addresses_of
from ..._runtime.memory import reference_counts as reference_counts
from ..._runtime.memory import type_addresses
from ..kernels.codes import Ints, Mask, Nodes, Sizes
from ..kernels.vectors import positions_in, where


def tracked_objects() -> list[Any]:
    """Without tuples, if there are other threads; `tuples_behind` finds the finished ones.

    A thread in the middle of `tuple(generator)` gets a SystemError if anyone else holds its tuple.
    """
    if len(sys._current_frames()) == 1:
        return gc.get_objects()
    everything: list[Any] = []
    others: list[Any] = []
    is_other = map(operator.is_not, map(type, everything), repeat(tuple))
    steps: tuple[Callable[[], None], ...] = (
        partial(everything.extend, chain.from_iterable(starmap(gc.get_objects, [()]))),
        partial(others.extend, compress(everything, is_other)),
        everything.clear,
    )
    deque(map(operator.call, steps), 0)  # one call into C, so no other thread runs in between
    found = pick(others, where(addresses_of(others) != id(others)))
    others.clear()  # it holds itself
    return found


def tuples_behind(objects: list[Any], find: Callable[[Sizes], Nodes]) -> list[Any]:
    """The tracked tuples that these objects lead to, and that neither they nor `find` include."""
    known, found = {id(each) for each in objects if type(each) is tuple}, []
    while objects:
        objects = gc.get_referents(*objects)
        addresses = addresses_of(objects)
        at = where(type_addresses(addresses) == id(tuple))
        tuples = filter(gc.is_tracked, pick(objects, at[find(addresses[at]) < 0]))
        objects = list({id(each): each for each in tuples if id(each) not in known}.values())
        known.update(map(id, objects))
        found += objects
    return found


def pick(objects: list[Any], places: Ints) -> list[Any]:
    return list(map(objects.__getitem__, places.tolist()))


def are_among(objects: list[Any], addresses: Sizes) -> Mask:
    return positions_in(np.sort(addresses), addresses_of(objects)) >= 0
