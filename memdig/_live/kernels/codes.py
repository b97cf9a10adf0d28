"""Constants and array types that the Python code and the C accelerator agree on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Nodes = NDArray[np.int32]
Sizes = NDArray[np.int64]
Costs = NDArray[np.uint8]
LeafSizes = NDArray[np.int16]
Mask = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]

# How the walker treats the instances of a type; these combine.
SEQUENCE = 1  # its items, in order
DICT = 2  # value, key, value, key, ...
TRAVERSE = 4  # whatever the collector sees, but its own class
ARRAY = 8  # handed back to Python, as an ndarray
DESCRIBED = 16  # handed back to Python, for its adapter
VALUES = 32  # a dict's values alone
READ_ONCE = 64  # a hint: the walk reaches these referents' slots by no other route
FIELDS = 128  # what the plan's descriptors give, after any other referents
ABSORBS = 256  # a hint: constants that only its fields hold may count as its own bytes

# The type number of things that are met but are no part of the object.
OUTSIDE = 0

# The label of a step that adds nothing to a path.
EMPTY = 0

# A type's number, its treatment, its fixed bytes, the C-level `__sizeof__` to add if any, and the
# descriptors of its fields.
Plan = tuple[int, int, int, Callable[[Any], int] | None, tuple[Any, ...]]
STOP: Plan = (OUTSIDE, 0, 0, None, ())


class SplitDict:
    """Stands for the type of a dict that wraps an instance's values. Its keys are the class's."""


# What following an edge adds to a path.
FREE = 0  # nothing: an instance's own dict
STEP = 1
LATE = 2  # a step taken only when no other leads there
BACKING = 3  # a late step to where an array's memory lives
CUT = 4  # excluded; searches follow no edge from this cost up
LEAF = 5  # a step to an object that has no node: see walk/leaves.py
