"""Finds the handles that a walk has reached, and says what can be known without releasing them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np

from ...._runtime import ndarrays
from ...._runtime.cpython import classes, instances
from ...._runtime.cpython.references import named_references
from ... import adapters
from ...kernels.codes import Mask, Nodes, Sizes
from ...kernels.vectors import as_nodes, as_sizes, where
from .. import handles
from ..state import WalkState
from .groups import UNKNOWN, Group, spread, uncounted
from .look import LITTLE, Looker, Sight
from .object_fields import Pointers

_MOST_LOOKED_AT, _FEWEST_LOOKED_AT, _LARGE_ONES_LOOKED_AT = 500, 2, 2
_BLOCKS_OF_A_CLASS, _FEW_CHECKED = 3_000, 8
# Handles larger than this add up to a doubt, unless they are a small share of the whole.
_TINY, _SMALL_SHARE = 1024, 0.04
_MOST_READ = 4 * 1024 * 1024
# The rest of the standard library keeps what it has in the blocks that its structs point to.
_STANDARD_WRAPPERS = frozenset(
    "bz2 curses dbm gdbm hashlib lzma pyexpat sqlite3 ssl tkinter xml zlib zstd".split()  # noqa: SIM905
)

_LITTLE = "It points to a little native memory, which is counted as far as its pointers lead."
_BORROWED = "It points into native memory that belongs to something else, which it may keep alive."
_WORKING_STATE = "Its native library's working state is not all counted."
_BY_FORMULA = "Its native memory is worked out from what its library says of it."


class Survey:
    def __init__(self, state: WalkState, sizes: Sizes, types: Nodes) -> None:
        self.state, self.sizes, self.types = state, sizes, types
        self._share = int(_SMALL_SHARE * (sizes.sum() + as_sizes(state.claims.sizes).sum()))
        little = LITTLE if state.scope.native else min(max(self._share, LITTLE), _MOST_READ)
        self.looker = Looker(state.find, partial(_counted_data, state), little)
        # The nodes that are only a part of some other handle.
        self.covered: set[int] = set()
        # By node: the bytes after its struct that have been added to its size.
        self.inline: dict[int, int] = {}

    def groups(self, to_look_at: Mask | None = None) -> list[Group]:
        """With `to_look_at`, other nodes are sized only where there is a formula."""
        table = self.state.type_table
        is_suspect = np.array([facts.may_hide_memory for facts in table.facts])
        suspects = where(is_suspect[self.types])
        suspects = suspects[self.types[suspects].argsort(kind="stable")]
        numbers, firsts = np.unique(self.types[suspects], return_index=True)
        found: list[Group] = []
        unknown = []
        counted: set[Any] = set()
        for number, nodes in zip(numbers.tolist(), np.split(suspects, firsts[1:]), strict=False):
            cls = table.classes[number]
            if formula := adapters.find_formula(cls):
                group, nodes = self._by_formula(formula, nodes, counted)
                found.append(group)
            if len(nodes := nodes if to_look_at is None else nodes[to_look_at[nodes]]):
                unknown.append((cls, nodes))
        # The array that a lender lends to tells how much it holds, and is marked as an estimate.
        left_out = np.array([*self.covered, *self.nodes_at(self.state.lenders)], np.int32)
        for cls, nodes in unknown:
            found += self._by_looking(
                cls, nodes[~np.isin(nodes, left_out)] if left_out.size else nodes
            )
        return [group for group in found if len(group.nodes)]

    def nodes_at(self, addresses: Iterable[int]) -> list[int]:
        """The nodes of those of these objects that were walked."""
        if not len(wanted := np.fromiter(addresses, np.int64)):
            return []
        self.state.walker.add([])  # so that `find` knows even what has only one holder
        return [node for node in self.state.find(wanted).tolist() if node >= 0]

    def referents(self, node: int) -> list[int]:
        return self.nodes_at(id(value) for _, value in named_references(self.state.objects[node]))

    def _by_formula(self, formula: Any, nodes: Nodes, counted: set[Any]) -> tuple[Group, Nodes]:
        """Those that the formula can size, and the rest."""
        sizes = _apply(formula, self.state.pick(nodes), counted)
        group = Group(nodes=nodes, sizes=sizes, code="estimate", reason=_BY_FORMULA, has_rows=True)
        group = group.only(sizes >= 0)
        for node in group.nodes.tolist() if formula.holds else ():
            held = instances.attributes(self.state.objects[node])
            group.parts[node] = self.nodes_at(
                id(held[n]) for n in formula.holds if held.get(n) is not None
            )
            self.covered.update(group.parts[node])
        return group, nodes[sizes < 0]

    def pointers(self, node: int) -> Pointers:
        """What a handle points to: from its struct, or from the addresses that it keeps as ints."""
        obj, heap = self.state.objects[node], self.looker.heap
        native = classes.native_base(type(obj))
        if native is not object:
            return self.looker.targets.of_struct(native, id(obj))
        return {at: 0 for at in _addresses_among(obj) if heap.block_at(at).start == at}

    def _by_looking(self, cls: type, nodes: Nodes) -> list[Group]:
        native = classes.native_base(cls)
        if handles.has_unknown_struct(cls):
            addresses = self.state.addresses(nodes)
            nodes = nodes[handles.has_stray_pointer(native, addresses, self.state.find)]
        elif native is object and handles.has_destructor(cls):
            sample = self.state.pick(nodes[spread(len(nodes), _MOST_LOOKED_AT)])
            nodes = nodes if any(map(_addresses_among, sample)) else nodes[:0]
        else:
            return []
        if not len(nodes):
            return []
        if native is not object and classes.is_standard(native):
            return self._standard(native, nodes)
        self._add_inline_data(nodes)
        checked = self.state.pick(nodes[spread(len(nodes), _FEW_CHECKED)])
        with_objects = native is not object and not any(map(handles.shows_objects, checked))
        sights = self._sample(nodes, lambda at: self.looker.look(at, with_objects=with_objects))
        *others, empty = self._judge(nodes, sights)
        blank = [node for node in empty.nodes.tolist() if node in sights][:_FEW_CHECKED]
        if any(self.looker.is_borrowed(self.pointers(node)) for node in blank):
            code = "unmeasured" if handles.is_binding(native) else "estimate"
            empty = empty.judged(code, _BORROWED)
        return [*others, empty]

    def _add_inline_data(self, nodes: Nodes) -> None:
        """Some objects, such as cffi's arrays, keep their data after their struct in one block."""

        def beyond(node: int) -> int:
            block = self.looker.heap.block_at(id(self.state.objects[node]))
            size = block.size - int(self.sizes[node])
            return size if size >= _TINY else 0

        if any(map(beyond, nodes[spread(len(nodes), _FEW_CHECKED)].tolist())):
            for node in nodes.tolist():
                self.inline[node] = beyond(node)
                self.sizes[node] += self.inline[node]

    def _sample(self, nodes: Nodes, look: Callable[[Pointers], Sight]) -> dict[int, Sight]:
        sights: dict[int, Sight] = {}
        blocks = large = 0
        for node in nodes[spread(len(nodes), _MOST_LOOKED_AT)].tolist():
            sight = sights[node] = look(self.pointers(node))
            blocks, large = blocks + len(sight.found), large + (not sight.is_little)
            is_enough = blocks > _BLOCKS_OF_A_CLASS or large >= _LARGE_ONES_LOOKED_AT
            if len(sights) >= _FEWEST_LOOKED_AT and (is_enough or self.looker.is_spent):
                break
        return sights

    def _judge(self, nodes: Nodes, sights: dict[int, Sight]) -> list[Group]:
        """Those that had no look are taken to be like those that had."""
        little = {node: sight.size for node, sight in sights.items() if sight.is_little}
        typical = median_low(little.values()) if len(little) == len(sights) else -1
        sizes = _sizes(nodes, typical, dict.fromkeys(sights, -1) | little)
        if sizes[sizes > 0].sum() > max(_TINY * len(nodes), 2 * LITTLE, self._share):
            sizes[sizes > 0] = -1
        group = Group(nodes=nodes, sizes=sizes.clip(0), sights=sights)
        return [
            group.only(sizes < 0).judged("unmeasured", UNKNOWN),
            group.only(sizes > 0).judged("estimate", _LITTLE),
            group.only(sizes == 0),
        ]

    def _standard(self, native: type, nodes: Nodes) -> list[Group]:
        """Only the nearest blocks are counted, so that stale pointers never change a size."""
        if classes.library(native).lstrip("_") not in _STANDARD_WRAPPERS:
            sights = self._sample(nodes, self.looker.glance)
            seen = {node: sight.size for node, sight in sights.items()}
            sizes = _sizes(nodes, median_low(seen.values()), seen)
            return [Group(nodes=nodes, sizes=sizes).only(sizes > 0)]
        sights = self._sample(nodes, self.looker.peek)
        group = replace(uncounted(nodes), sights=sights)
        large = [node for node, sight in sights.items() if sight.size > 2 * LITTLE]
        is_large = np.isin(nodes, large)
        holds_some = any(sight.found for sight in sights.values())
        rest = group.only(~is_large)
        return [
            group.only(is_large).judged("unmeasured", UNKNOWN),
            rest.judged("estimate", _WORKING_STATE) if holds_some else rest,
        ]


def _counted_data(state: WalkState) -> set[int]:
    arrays = state.addresses(as_nodes(state.ndarrays))
    return {*ndarrays.data_addresses(arrays).tolist(), *state.claims.addresses}


def _apply(formula: Callable[..., Any], objects: list[Any], counted: set[Any]) -> Sizes:
    """An object that the formula fails on, as in a new version of its library, gets a look."""
    try:
        return np.array(formula(objects, counted), np.int64)
    except Exception:
        if len(objects) == 1 or len(objects) > _MOST_LOOKED_AT:
            return np.full(len(objects), -1, np.int64)
        return np.concatenate([_apply(formula, [obj], counted) for obj in objects])


def _sizes(nodes: Nodes, typical: int, seen: dict[int, int]) -> Sizes:
    sizes = np.full(len(nodes), typical, np.int64)
    sizes[nodes.searchsorted(list(seen))] = list(seen.values())
    return sizes


def _addresses_among(obj: object) -> list[int]:
    return [
        value
        for _, value in named_references(obj)
        if type(value) is int and 1 << 24 <= value < handles.HIGHEST_POINTER and value % 16 == 0
    ]
