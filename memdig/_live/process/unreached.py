"""Sorts the objects that no module or thread leads to: some are held from C, the rest are garbage.

The test is the collector's own. An object with more references than the others of them account for
is held from outside them, and so is all that it leads to.
"""

import gc
import weakref
from collections import defaultdict
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..._runtime.cpython import classes
from ..._runtime.cpython.published import exit_handlers
from ..._runtime.memory import type_addresses
from ..adapters.contents import Contents
from ..kernels.codes import Nodes, Sizes
from ..kernels.vectors import distinct, positions_in, where
from ..walk.plans import facts_about
from ..walk.scope import PROGRAM_TYPES
from ..walk.walk import Find, Parts
from .roots import angle_step
from .skipped import Skipped, are_kept_by_owners
from .tracked import addresses_of, are_among, pick, reference_counts, tracked_objects, tuples_behind

_CODE = ""
_CODE_TYPES = (PROGRAM_TYPES - {"logging.Logger"}) | {
    "builtin_function_or_method",
    "classmethod",
    "function",
    "instancemethod",
    "property",
    "staticmethod",
}


def is_code_type(cls: type) -> bool:
    """Whether its instances are a program's code rather than its data."""
    return not _CODE_TYPES.isdisjoint(facts_about(cls).lineage)


class Unreached:
    """It counts references when it is made. Do that before the walk, which adds its own."""

    def __init__(self, asked: list[object]) -> None:
        """`asked` has objects that the collector may not know. Its references do not count."""
        self._objects = tracked_objects()
        self._objects += [obj for obj in asked if id(obj) not in addresses_of(self._objects)]
        self._counts = reference_counts(self._objects)
        self._asked = asked

    def sort(self, find: Find, described: list[object]) -> tuple[Contents, Contents, Parts]:
        """What is held from C; the garbage; and what `described` objects hold that is unwalked."""
        at = where(find(self._objects) < 0)
        unreached, counts = pick(self._objects, at), self._counts[at]
        del self._objects, self._counts
        # Another thread may have let go of some in the meantime.
        counts = np.minimum(counts, reference_counts(unreached))
        tuples = tuples_behind(unreached, find)
        counts = np.concatenate([counts, reference_counts(tuples)])
        unreached += tuples
        counts -= are_among(unreached, addresses_of(self._asked))
        skipped = Skipped(described, find)
        at = where((counts > 0) & ~are_among(unreached, skipped.dicts))
        unreached, counts = pick(unreached, at), counts[at]

        addresses = addresses_of(unreached)
        order = addresses.argsort()
        addresses, counts = addresses[order], counts[order]
        counts -= np.bincount(_referents(unreached, addresses), minlength=len(unreached))
        owners, parts = skipped.among(addresses)
        explained = (
            np.bincount(parts, minlength=len(unreached)) + are_kept_by_owners(unreached)[order]
        )
        held = pick(unreached, np.sort(order[counts > explained]))
        held = _with_exit_handlers_apart(held, find)
        is_live, places = np.zeros(len(unreached), bool), where(counts > 0)
        while len(places := distinct(places[~is_live[places]])):
            is_live[places] = True
            places = _referents(pick(unreached, order[places]), addresses)
        garbage = list(filter(gc.is_tracked, pick(unreached, np.sort(order[~is_live]))))
        if not self._asked:
            # An adapter has counted the bytes of such parts, unless their owner is a function.
            is_code = np.isin(owners, addresses_of(list(filter(callable, described))))
            owners, parts = owners[is_code], parts[is_code]
        return (
            _by_type(held, "held from C"),
            _by_type(garbage, "garbage"),
            (find(owners), pick(unreached, order[parts])),
        )


def _with_exit_handlers_apart(held: list[Any], find: Find) -> list[Any]:
    """Since 3.14 `atexit` keeps them in one list, in which they would lose their names."""
    for place, obj in enumerate(held):
        if parts := exit_handlers(obj):
            parts = pick(parts, where(find(parts) < 0))
            return [
                *held[:place],
                *(part for part in parts if part is not None),
                *held[place + 1 :],
            ]
    return held


def _referents(objects: list[Any], among: Sizes) -> Nodes:
    """For each reference from these objects to one of some sorted addresses, that one's place."""
    referents = gc.get_referents(*objects)
    addresses = addresses_of(referents)
    # The collector does not see into arrays, but the objects in one go when it does.
    arrays = pick(referents, where(type_addresses(addresses) == id(np.ndarray)))
    cells: list[Any] = []
    for array in {id(array): array for array in arrays}.values():
        if array.dtype == object and array.base is None:
            cells += array.ravel("K").tolist()
    places = positions_in(among, np.concatenate([addresses, addresses_of(cells)]))
    return places[places >= 0]


def _is_the_interpreters(obj: dict[Any, Any]) -> bool:
    """Whether it is the namespace of a C class or module, or a class's table of subclasses."""
    try:
        key, value = next(iter(obj.items()), (None, None))
    except RuntimeError:  # another thread is changing it
        return False
    if type(value) is weakref.ref:
        return type(key) is int and classes.is_a(value(), type)
    return type(key) is str and "__doc__" in obj


def _by_type(objects: list[Any], kind: str) -> Contents:
    """Steps such as `<dict objects>[3]`. Code goes under `<code>`, which reports fold away."""
    by_class: dict[int, list[Any]] = defaultdict(list)
    for obj in objects:
        by_class[id(type(obj))].append(obj)
    by_name: dict[str, list[Any]] = defaultdict(list)
    for alike in by_class.values():
        cls = type(alike[0])
        if cls is dict or cls is FunctionType or cls is MethodType:
            for obj in alike:
                by_name[_group_of(obj)].append(obj)
        else:
            name = classes.qualname(cls).rpartition(".")[2]
            by_name[_CODE if is_code_type(cls) else f"{name} objects"] += alike
    code = by_name.pop(_CODE, [])
    groups = [
        (angle_step(name), Contents(type=kind, indexed={"": alike}))
        for name, alike in sorted(by_name.items())
    ]
    return Contents(type=kind, children=groups, indexed={"<code>": code})


def _group_of(obj: Any) -> str:
    """A callback that C holds is known by its function's name."""
    if type(obj) is dict:
        return _CODE if _is_the_interpreters(obj) else "dict objects"
    function = obj.__func__ if type(obj) is MethodType else obj
    if type(function) is not FunctionType:
        return "method objects"
    if function is obj and not (obj.__closure__ or obj.__defaults__):
        return _CODE
    return f"{function.__qualname__.rpartition('<locals>.')[2]} callbacks"
