"""Sizes the handles that a walk has reached: by their adapter's formula, or in a sealed copy."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._runtime import pointers
from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.published import per_thread_state
from ..._runtime.cpython.references import named_references
from .. import adapters
from ..adapters.contents import Contents
from ..adapters.formula import Formula, Measurable
from ..handles import kinds
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import where
from .result import Doubt
from .state import WalkState

Verdict = tuple[str | None, str]

EXACT: Verdict = None, ""
_UNKNOWN: Verdict = "unmeasured", "It points to native memory of unknown size."
_BY_FORMULA: Verdict = "estimate", "Its native memory is worked out from what its library says."
_ROUGH: Verdict = "estimate", "Its native memory is counted at a usual size."
_REPORTED: Verdict = "estimate", "Its native memory is counted as its own __sizeof__ reports it."
_WORKING_STATE: Verdict = "estimate", "Its native library's working state is not counted."

# What must be freed to settle an adapter's doubt, which may be about something else.
_PROOF = 1024
# Of a class with many handles, only the large ones get rows.
_FEW_ROWS, _SMALLEST_ROW, _SMALLEST_OF_MANY = 100, 4 * 1024, 64 * 1024
_MOST_TRIED_SINGLY = 500


@dataclass(frozen=True, kw_only=True)
class Group:
    """Handles of one class, with the native bytes and the verdict that they have so far."""

    nodes: Nodes
    sizes: Sizes
    verdict: Verdict
    is_by_formula: bool = False
    # So many bytes must be freed before the verdict changes.
    proof: int = 0

    def only(self, chosen: Mask) -> "Group":
        return replace(self, nodes=self.nodes[chosen], sizes=self.sizes[chosen])

    def unsettled(self, why: str) -> "Group":
        code, reason = self.verdict
        return replace(
            self, verdict=(code, Measurable(f"{reason} It could not be measured: {why}."))
        )


def account_for_handles(
    state: WalkState, sizes: Sizes, types: Nodes, is_wanted: Mask | None = None
) -> None:
    """Add the handles' bytes to `sizes` or to the claims, and their doubts to the state's.

    With `is_wanted`, other nodes are sized only where there is a formula.
    """
    if not state.doubts and not any(facts.may_hide_memory for facts in state.type_table.facts):
        return
    handles = Handles(state, sizes, types, is_wanted)
    groups = [group for group in handles.found() if len(group.nodes)]
    settled = [group for group in groups if group.is_by_formula and not state.scope.native]
    if groups := [group for group in groups if state.scope.native or not group.is_by_formula]:
        from .native_copy import measured  # few walks need it, and it takes time to import

        settled += measured(handles, groups)
    for group in settled:
        _record(state, sizes, group)


class Handles:
    """Finds the handles among a walk's nodes."""

    def __init__(
        self, state: WalkState, sizes: Sizes, types: Nodes, is_wanted: Mask | None
    ) -> None:
        self.state, self.sizes, self.types, self._is_wanted = state, sizes, types, is_wanted
        self.space = pointers.Targets()
        # The nodes that are destroyed with a handle, and count for it: its pointer, or its owner.
        self.parts: dict[int, int] = {}
        # The nodes that a formula has sized, that lend to an array, or that are a library's.
        self.sized: list[int] = []
        # By node: the bytes after its struct.
        self.inline: dict[int, int] = {}
        # For each class; their places are nodes.
        self.pointers: list[kinds.Pointers] = []

    def found(self) -> Iterator[Group]:
        table, types = self.state.type_table, self.types
        suspects = where(np.array([facts.may_hide_memory for facts in table.facts])[types])
        suspects = suspects[types[suspects].argsort(kind="stable")]
        numbers, firsts = np.unique(types[suspects], return_index=True)
        others = []
        counted: set[Any] = set()
        for number, nodes in zip(numbers.tolist(), np.split(suspects, firsts[1:]), strict=False):
            formula: Any = adapters.find_formula(cls := table.classes[number])
            if formula and not formula.is_rough:
                group = self._by_formula(formula, nodes, counted)
                yield (known := group.only(group.sizes >= 0))
                self.sized += known.nodes.tolist()
                nodes = nodes[group.sizes < 0]
            if kinds.has_unknown_struct(cls) or (kinds.has_destructor(cls) and _is_plain(cls)):
                others.append((cls, formula, nodes))
        # The array that a lender lends to tells how much it holds, and is marked as an estimate.
        covered = np.array([*self.parts, *self.nodes_at(self.state.lenders)], np.int32)
        self.sized += covered.tolist()
        for cls, formula, nodes in others:
            if len(nodes := self._wanted(nodes[~np.isin(nodes, covered)])):
                # Such as the context that all of a thread's pyproj objects share.
                shared = [*filter(None, self.nodes_at(per_thread_state(classes.module_name(cls))))]
                self.sized += shared
                if len(nodes := nodes[~np.isin(nodes, shared)]):
                    yield self._unknown(cls, formula, self._with_pointers(cls, nodes))
        yield from self._doubted(set(covered.tolist()))

    def nodes_at(self, addresses: Iterable[int]) -> list[int]:
        """The nodes of those of these objects that were walked."""
        if not len(wanted := np.fromiter(addresses, np.int64)):
            return []
        return [node for node in self.find(wanted).tolist() if node >= 0]

    def find(self, addresses: Sizes) -> Nodes:
        self.state.walker.add([])  # so that it knows even what has only one holder
        return self.state.find(addresses)

    def referents(self, node: int) -> list[int]:
        return self.nodes_at(id(value) for _, value in named_references(self.state.objects[node]))

    def class_of(self, group: Group) -> type:
        return type(self.state.objects[group.nodes[0]])

    def _wanted(self, nodes: Nodes) -> Nodes:
        return nodes if self._is_wanted is None else nodes[self._is_wanted[nodes]]

    def _by_formula(self, formula: Formula, nodes: Nodes, counted: set[Any]) -> Group:
        sizes = _apply(formula, self.state.pick(nodes), counted)
        for node in nodes[sizes >= 0].tolist() if formula.holds else ():
            held = instances.attributes(self.state.objects[node])
            parts = (id(held[name]) for name in formula.holds if held.get(name) is not None)
            self.parts |= dict.fromkeys(self.nodes_at(parts), node)
        return Group(nodes=nodes, sizes=sizes, verdict=_BY_FORMULA, is_by_formula=True)

    def _with_pointers(self, cls: type, nodes: Nodes) -> Nodes:
        """Those of these instances that are handles."""
        addresses, native = self.state.addresses(nodes), classes.native_base(cls)
        inline = np.zeros_like(addresses)
        if kinds.has_unknown_struct(cls):
            self.sizes[nodes] += (inline := kinds.inline_bytes(cls, addresses, self.sizes[nodes]))
            self.inline |= zip(nodes[inline > 0].tolist(), inline[inline > 0].tolist(), strict=True)
        found = kinds.pointers_of(self.state.pick(nodes), addresses, inline, self.find, self.space)
        if pointers.allocated_table(native):  # an unused field can keep any old address
            found.kinds[:] = pointers.ALLOCATED
        self.pointers.append(found._replace(places=nodes[found.places].astype(np.int64)))
        return nodes if kinds.is_always_a_handle(native) else nodes[np.unique(found.places)]

    def _unknown(self, cls: type, formula: Formula | None, nodes: Nodes) -> Group:
        """With the size and the verdict that they keep if they cannot be measured."""
        native = classes.native_base(cls)
        sizes, verdict = np.zeros(len(nodes), np.int64), _UNKNOWN
        if formula and formula.is_rough:
            sizes, verdict = _apply(formula, self.state.pick(nodes), set()).clip(0), _ROUGH
        elif native is not object and classes.is_standard(native):
            is_database = classes.dotted_name(native) == "sqlite3.Connection"
            verdict = _UNKNOWN if is_database else _WORKING_STATE
        elif "__sizeof__" in classes.namespace(native):
            reported = list(map(kinds.reported_bytes, self.state.pick(nodes)))
            if None not in reported:
                sizes, verdict = np.array(reported, np.int64), _REPORTED
        return Group(nodes=nodes, sizes=sizes, verdict=verdict, proof=kinds.is_bare_pointer(cls))

    def _doubted(self, covered: set[int]) -> Iterator[Group]:
        """Take out of the state the adapters' doubts that a destructor could settle."""
        state, alike, others = self.state, defaultdict(list), []
        for doubt in state.doubts:
            is_open = doubt.code == "unmeasured"
            # The root's doubts are about the whole walk.
            is_wanted = self._is_wanted is None or not doubt.node or self._is_wanted[doubt.node]
            if (is_open and doubt.node in covered) or not is_wanted:
                continue
            is_open |= state.scope.native and isinstance(doubt.reason, Measurable)
            facts = state.type_table.facts[number := int(self.types[doubt.node])]
            if is_open and facts.describe and not _is_plain(type(state.objects[doubt.node])):
                alike[number, doubt.code, doubt.reason].append(doubt.node)
            else:
                others.append(doubt)
        state.doubts = others
        for (_, code, reason), some in alike.items():
            nodes, cls = np.unique(np.array(some, np.int32)), type(state.objects[some[0]])
            if is_pointer := kinds.is_bare_pointer(cls):
                self._with_pointers(cls, nodes)
            sizes, proof = np.zeros(len(nodes), np.int64), 1 if is_pointer else _PROOF
            yield Group(nodes=nodes, sizes=sizes, verdict=(code, reason), proof=proof)


def _is_plain(cls: type) -> bool:
    """Whether its struct is one of the language's own, such as an instance's or a list's."""
    native = classes.native_base(cls)
    is_built_in = classes.library(native) == "builtins" and classes.is_standard(native)
    return is_built_in and not kinds.is_bare_pointer(cls)


def _apply(formula: Formula, objects: list[Any], counted: set[Any]) -> Sizes:
    """An object that the formula fails on, as in a new version of its library, is measured."""
    try:
        return np.array(formula(objects, counted), np.int64)
    except Exception:
        if len(objects) == 1 or len(objects) > _MOST_TRIED_SINGLY:
            return np.full(len(objects), -1, np.int64)
        return np.concatenate([_apply(formula, [obj], counted) for obj in objects])


def _record(state: WalkState, sizes: Sizes, group: Group) -> None:
    nodes, (code, reason) = group.nodes, group.verdict
    is_row = group.sizes >= (_SMALLEST_ROW if len(nodes) <= _FEW_ROWS else _SMALLEST_OF_MANY)
    if is_row.any():
        is_row &= ~np.isin(nodes, np.frombuffer(state.described_rows.nodes, np.int32))
    sizes[nodes[~is_row]] += group.sizes[~is_row]
    state.claims.extend(
        nodes[is_row], np.zeros(is_row.sum(), np.int64), group.sizes[is_row], "heap"
    )
    for node, size in zip(nodes[is_row].tolist(), group.sizes[is_row].tolist(), strict=True):
        state.described_rows.add(node, (), Contents(shape=(), dtype="native", nbytes=size))
    if code:
        state.doubts += (Doubt(node, code, reason) for node in nodes.tolist())
