"""Expands plain objects."""

import gc
from array import array
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from ...._runtime.cpython.fields import values
from ...._runtime.cpython.instances import is_split
from ..codes import ARRAY, DESCRIBED, DICT, SEQUENCE, STOP, TRAVERSE, VALUES, Nodes, Plan, Sizes

_NAME_KEY = "__name__"
_PROGRESS_STEP = 1 << 16


class Walker:
    """Numbers objects in the order it meets them, and records their sizes and references.

    `objects` keeps them all alive, so that no address is used twice.
    """

    def __init__(
        self,
        plan_for: Callable[[type], Plan],
        is_namespace: Callable[[dict[Any, Any]], bool],
        split_dict: type,
        keep_edges: bool,
    ) -> None:
        self._split_dict = split_dict
        self.objects: list[Any] = []
        self._plan_for, self._is_namespace, self._keep_edges = plan_for, is_namespace, keep_edges
        self._plans: dict[int, Plan] = {}
        self._nodes: dict[int, int] = {}
        self._root_plan, self._first_ordinary = STOP, 0
        self._held: set[int] = set()
        self._sizes, self._types = array("q"), array("i")
        self._offsets, self._targets = array("i", [0]), array("i")

    def add(self, objects: list[Any]) -> Any:
        """The node of each object; new ones wait for `run`."""
        found = array("i")
        for obj in objects:
            node = self._nodes.setdefault(id(obj), len(self.objects))
            if node == len(self.objects):
                self.objects.append(obj)
            found.append(node)
        return found

    def add_referents(self, objects: list[Any]) -> Any:
        """`add` for objects that a node handed back by `run` has its own references to.

        The accelerator then need not look among the items that only their container refers to.
        """
        return self.add(objects)

    def start(self, root: object, plan: Plan, excluded: list[Any], held: set[int]) -> None:
        """Make `root` node 0, with a plan of its own, and leave the excluded objects out.

        `held` has the ids of the program's objects, and may grow during the walk. They are left out
        too, but for arrays and for values that refer to nothing.
        """
        self._held = held
        self.add([root, *excluded])
        self._root_plan, self._first_ordinary = plan, len(self.objects)

    def omit_leaves(self, from_count: int, smallest_int: int) -> None:
        """Let leaves go without nodes, once this many objects are in sight. See walk/leaves.py.

        This walker gives every object a node, so its reports are a check on the accelerator's.
        """

    def count(self) -> int:
        """How many objects have been met, with or without a node."""
        return len(self.objects)

    def run(self, advance: Callable[[int], object]) -> tuple[list[int], list[int]]:
        """Expand every waiting node. Return the new ARRAY nodes and the new DESCRIBED ones.

        Now and then `advance` is told how many more have been expanded.
        """
        objects, plans, first_ordinary = self.objects, self._plans, self._first_ordinary
        number, remember, keep_edges = self._nodes.setdefault, objects.append, self._keep_edges
        add_size, add_type = self._sizes.append, self._types.append
        targets, add_offset = self._targets, self._offsets.append
        add_target = targets.append
        arrays, described, held = [], [], self._held
        node, count = len(self._sizes), len(objects)
        while node < count:
            obj = objects[node]
            cls = type(obj)
            if cls is dict and is_split(obj):
                cls = self._split_dict
            if node < first_ordinary:
                plan: Plan | None = STOP if node else self._root_plan
            elif cls is dict and self._is_globals(obj):
                plan = STOP
            else:
                plan = plans.get(id(cls))
            if plan is None:
                plan = plans[id(cls)] = self._plan_for(cls)
            if held and node and id(obj) in held and plan[1] and not plan[1] & ARRAY:
                plan = STOP
            type_number, mode, size, measure, fields = plan
            add_size(size + measure(obj) if measure else size)
            add_type(type_number)
            if mode:
                if mode & ARRAY:
                    arrays.append(node)
                if mode & DESCRIBED:
                    described.append(node)
                children = children_of(obj, cls, mode)
                for child in [*children, *values(obj, fields)] if fields else children:
                    target = number(id(child), count)
                    if target == count:
                        remember(child)
                        count += 1
                    if keep_edges:
                        add_target(target)
            if keep_edges:
                add_offset(len(targets))
            node += 1
            if not node % _PROGRESS_STEP:
                advance(_PROGRESS_STEP)
        return arrays, described

    def _is_globals(self, mapping: dict[Any, Any]) -> bool:
        try:
            first = next(iter(mapping), None)
        except RuntimeError:  # another thread is changing it
            return False
        return first is _NAME_KEY and self._is_namespace(mapping)

    def find(self, wanted: Sizes | list[Any]) -> Any:
        """The node at each address or of each object, or -1.

        Until `add` is next called, the accelerator may miss one that has a single reference.
        """
        addresses = map(id, wanted) if isinstance(wanted, list) else wanted.tolist()
        return array("i", [self._nodes.get(address, -1) for address in addresses])

    def addresses(self, nodes: Nodes) -> Any:
        return array("q", map(id, map(self.objects.__getitem__, nodes.tolist())))

    def types(self) -> bytes:
        """The type numbers so far."""
        return self._types.tobytes()

    def results(self) -> tuple[Any, ...]:
        """Sizes, type numbers, the edges as offsets into targets, and the stand-ins' leaves' sizes.

        The walk is then over.
        """
        return self._sizes, self._types, self._offsets, self._targets, b""

    def forget(self) -> None:
        """Free the table behind `add` and `find`."""
        self._nodes = {}


def children_of(obj: Any, cls: type, mode: int) -> Sequence[Any]:
    """Its edges' targets, in order. Each kind is copied in one call, safe from other threads."""
    items: Sequence[Any] = ()
    if mode & SEQUENCE:
        if cls is tuple or cls is list:  # one that is still being filled has empty slots
            return gc.get_referents(obj)[::-1]
        items = list.copy(obj) if issubclass(cls, list) else tuple(tuple.__iter__(obj))
    elif mode & DICT:
        items = _dict_snapshot(obj)
    elif mode & VALUES:
        items = list(dict.values(obj))
    if not mode & TRAVERSE:
        return items
    others = [child for child in gc.get_referents(obj) if child is not cls]
    return [*items, *others] if items else others


def _dict_snapshot(mapping: dict[Any, Any]) -> list[Any]:
    while True:
        try:
            return list(chain.from_iterable(zip(dict.values(mapping), dict.keys(mapping))))  # noqa: B905
        except RuntimeError:  # it changed between making the iterators and draining them
            continue
