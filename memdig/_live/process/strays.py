"""Sorts the objects that no module or thread leads to: some are held from C, the rest are garbage.

The test is the collector's own. An object with more references than the other strays account for
is held from outside them, and so is all that it leads to.
"""

import gc
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._introspect import classes
from ..adapters.contents import Contents
from ..kernels.codes import Nodes, Sizes
from ..kernels.vectors import positions_in, where
from .code_types import is_code_type


class Strays:
    """Make it before the walk, whose adapters add references of their own."""

    def __init__(self, asked: list[object]) -> None:
        """`asked` has objects that the collector may not know. Its references do not count."""
        self._objects = gc.get_objects()
        self._objects += [obj for obj in asked if not gc.is_tracked(obj)]
        self._counts = _reference_counts(self._objects)
        self._asked = asked

    def sort(
        self, find: Callable[[Sizes], Nodes], described: Sequence[object]
    ) -> tuple[Contents, Contents]:
        """What is held from C, and the garbage. `described` are the objects that had adapters."""
        addresses = _addresses(self._objects)
        at = where((find(addresses) < 0) & (addresses != id(self._asked)))
        strays, counts = list(map(self._objects.__getitem__, at.tolist())), self._counts[at]
        del self._objects, self._counts
        # Another thread may have let go of some in the meantime.
        counts = np.minimum(counts, _reference_counts(strays))
        counts -= np.isin(_addresses(strays), _addresses(self._asked))
        at = where((counts > 0) & ~np.isin(_addresses(strays), _passed_by(described, find)))
        strays, counts = list(map(strays.__getitem__, at.tolist())), counts[at]

        addresses = _addresses(strays)
        order = addresses.argsort()
        referents = _referents(strays)
        places = positions_in(addresses[order], _addresses(referents))
        counts[order] -= np.bincount(places[places >= 0], minlength=len(strays))
        held = list(map(strays.__getitem__, where(counts > 0).tolist()))
        garbage = _out_of_reach(held, strays)
        return _by_type(held, "held from C"), _by_type(garbage, "garbage")


def _addresses(objects: Sequence[object]) -> Sizes:
    return np.fromiter(map(id, objects), np.int64, len(objects))


def _reference_counts(objects: list[Any]) -> Sizes:
    """Without the list's own references."""
    objects.append([])
    counts = np.fromiter(map(sys.getrefcount, objects), np.int64, len(objects))
    objects.pop()
    return counts[:-1] - counts[-1]  # type: ignore[no-any-return]


def _passed_by(described: Sequence[object], find: Callable[[Sizes], Nodes]) -> Sizes:
    """An adapter names the attributes of its object, and skips the dicts that they are in."""
    found = []
    for _ in range(2):  # its `__dict__`, and then such as a torch module's `_parameters`
        dicts = [obj for obj in gc.get_referents(*described) if classes.is_a(obj, dict)]
        described = list(map(dicts.__getitem__, where(find(_addresses(dicts)) < 0).tolist()))
        found.append(_addresses(described))
    return np.concatenate(found)


def _referents(objects: list[Any]) -> list[Any]:
    """The collector does not see into arrays, but the objects in one go when it does."""
    referents = gc.get_referents(*objects)
    arrays = {id(obj): obj for obj in referents if type(obj) is np.ndarray}
    for array in arrays.values():
        if array.dtype == object and array.base is None:
            referents += array.ravel("K").tolist()
    return referents


def _out_of_reach(roots: list[Any], strays: list[Any]) -> list[Any]:
    left = dict(zip(map(id, strays), strays, strict=True))
    while roots := [left.pop(key) for key in map(id, roots) if key in left]:
        roots = _referents(roots)
    return list(left.values())


def _by_type(objects: list[Any], kind: str) -> Contents:
    """Steps such as `<dict objects>[3]`. A piece of code stands alone, to be folded away."""
    by_class = defaultdict(list)
    for obj in objects:
        by_class[id(type(obj))].append(obj)
    by_name: dict[str, list[Any]] = defaultdict(list)
    code: list[Any] = []
    for alike in by_class.values():
        cls = type(alike[0])
        name = classes.qualname(cls).rpartition(".")[2]
        (code if is_code_type(cls) else by_name[name]).extend(alike)
    groups = [
        (f"<{name} objects>", Contents(type=kind, indexed={"": alike}))
        for name, alike in sorted(by_name.items())
    ]
    return Contents(type=kind, children=groups, indexed={"<code>": code})
