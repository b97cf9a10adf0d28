"""Walks on from the objects that the walker hands back: ndarrays, and those with an adapter."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import repeat
from types import ModuleType
from typing import Any

import numpy as np

from ..._runtime import ndarrays
from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import attribute_references, is_name, named_references
from ..._runtime.memory import type_addresses
from ..._runtime.ndarrays import Array
from ..adapters.batch import Batch, Batched, backing_steps
from ..adapters.contents import BORROWED, Contents
from ..kernels.codes import BACKING, FREE, LATE, STEP, Nodes, Sizes
from ..kernels.vectors import as_nodes, where
from .labels import BASE, DTYPE, Label
from .plans import facts_about
from .result import Doubt, dtypes_of
from .state import Claim, WalkState

_NOTHING_HIDDEN = Contents()
_LARGEST_BATCH = 4096
_COSTS = {"children": STEP, "internals": LATE, "backing": BACKING}


def visit_all(state: WalkState, nodes: list[int]) -> None:
    """Walk on from the nodes that the walker has handed back."""
    if state.blank_parts:
        blanks, state.blank_parts = state.blank_parts, set()
        nodes = [node for node in nodes if node not in blanks]
    adapters: dict[int, Any] = {}
    batches: dict[int, list[int]] = defaultdict(list)
    keys = type_addresses(state.addresses(np.array(nodes, np.int32))).tolist()
    for node, key in zip(nodes, keys, strict=True):
        if key not in adapters:
            adapters[key] = facts_about(type(state.objects[node])).describe
        if isinstance(adapters[key], Batched):
            batches[key].append(node)
        else:
            _visit_one(state, node, _describe(adapters[key], state.objects[node]))
            state.progress.advance()
    for key, alike in batches.items():
        for start in range(0, len(alike), _LARGEST_BATCH):
            some = np.array(alike[start : start + _LARGEST_BATCH], np.int32)
            _visit_many(state, some, adapters[key])
            state.progress.advance(len(some))


def _visit_many(state: WalkState, nodes: Nodes, adapter: Batched) -> None:
    batch = Batch(state.pick(nodes), wants_rows=state.keep_edges)
    try:
        adapter.describe(batch)
    except MemoryError:
        raise
    except Exception as error:
        if len(nodes) == 1:
            _visit_one(state, int(nodes[0]), _failure(error))
        else:
            for half in np.array_split(nodes, 2):
                _visit_many(state, half, adapter)
        return
    singles = dict(record(state, nodes, batch))
    for node, describe in singles.items():
        _visit_one(state, node, _describe(describe, state.objects[node]))
    if data := state.type_table.class_data.get(id(type(batch.objects[0]))):
        for node, obj in zip(nodes.tolist(), batch.objects, strict=True):
            if node not in singles:
                state.link(node, class_references(obj, data), STEP)


def _visit_one(state: WalkState, node: int, contents: Contents) -> None:
    obj = state.objects[node]
    named: list[tuple[str, Any]] = list(contents.children)  # type: ignore[arg-type]
    internals: list[tuple[str, Any]] = list(contents.internals)  # type: ignore[arg-type]
    if obj is contents:
        state.retyped.append((node, state.type_table.number_made_up(contents.type or "part")))
    elif not contents.sealed:
        given = {id(child) for _, child in named + internals} | set(map(id, contents.backing))
        named += [pair for pair in named_references(obj) if id(pair[1]) not in given]
    if state.scope.class_attrs and (data := state.type_table.class_data.get(id(type(obj)))):
        named += class_references(obj, data)

    if named:
        state.link(node, [pair for pair in named if pair[0] and pair[1] is not None], STEP)
        state.link(node, [pair for pair in named if not pair[0]], FREE)
    for prefix, items in (contents.indexed or {}).items():
        label = state.labels.number(Label(f"{prefix}[", "]", folds=True))
        state.link_items(node, items, STEP, label)  # type: ignore[arg-type]
    if contents.backing:
        backing = [part for part in contents.backing if part is not None]
        state.link(node, list(zip(backing_steps(len(backing)), backing, strict=True)), BACKING)
    if internals:
        state.link(node, [pair for pair in internals if pair[1] is not None], LATE)

    for buffer in contents.buffers:
        state.claims.append(Claim(node, *buffer))
    if contents.overhead:
        state.overheads.append((node, contents.overhead))
    if contents.unmeasured is not None:
        state.doubts.append(Doubt(node, "unmeasured", contents.unmeasured))
    if contents.estimate is not None:
        state.doubts.append(Doubt(node, "estimate", contents.estimate))
    if contents.shape is not None:
        state.described_rows.add(node, contents.shape, contents)


def _describe(describe: Callable[[Any], Contents] | None, obj: object) -> Contents:
    if describe is None:
        return _NOTHING_HIDDEN
    try:
        contents = describe(obj)
    except MemoryError:
        raise
    except Exception as error:
        return _failure(error)
    if not classes.is_a(contents, Contents):
        returned = classes.dotted_name(type(contents))
        return Contents(unmeasured=f"Its adapter returned {returned}, not memdig.Contents.")
    return contents


def _failure(error: Exception) -> Contents:
    return Contents(unmeasured=f"Its adapter failed with {type(error).__name__}: {error}")


def class_references(obj: object, data: dict[str, object]) -> list[tuple[str, object]]:
    """The steps from an instance to its class's data."""
    own = instances.attributes(obj)
    return [
        (f".__class__{_class_step(name)}" if name in own else _class_step(name), value)
        for name, value in data.items()
    ]


def _class_step(name: str) -> str:
    return f".{name}" if is_name(name) else f"<attribute {name}>"


def visit_program_root(state: WalkState) -> None:
    """The walk stops at modules, classes and the like, unless one is what the user asked about."""
    root = state.objects[0]
    if classes.is_a(root, type):
        data = classes.data_attributes(root)
        state.link(0, [(_class_step(name), value) for name, value in data.items()], STEP)
    elif classes.is_a(root, ModuleType):
        state.link(0, [p for p in attribute_references(root) if not p[0].startswith(".__")], STEP)
    else:
        state.link(0, named_references(root), STEP)


def record(
    state: WalkState, nodes: Nodes, batch: Batch
) -> Iterator[tuple[int, Callable[[Any], Contents]]]:
    """Yields the nodes that were left to ordinary adapters, each with its adapter."""
    for places, steps, type_name, part in batch.parts:
        if not len(places):
            continue
        # A node needs an object, and a blank one will do.
        blanks = list(map(object.__new__, repeat(Contents, len(places))))
        made = state.link_columns(nodes[places], steps, blanks, STEP)
        state.blank_parts.update(made.tolist())
        state.retyped.append((made, state.type_table.number_made_up(type_name)))
        yield from record(state, made, part)
    for places, steps, found, role in batch.references:
        state.link_columns(nodes[places], steps, found, _COSTS[role])
    for place, prefix, items in batch.items:
        label = state.labels.number(Label(f"{prefix}[", "]", folds=True))
        state.link_items(int(nodes[place]), items, STEP, label)
    for places, addresses, sizes, kind in batch.claims:
        state.claims.extend(nodes[places], addresses, sizes, kind)
    if batch.overheads.any():
        state.overheads.append((nodes, batch.overheads))
    if batch.rows is not None:
        state.described_rows.add_batch(nodes, batch.rows)
    for places, some in batch.subsets:
        yield from record(state, nodes[places], some)
    for place, describe in batch.singles:
        yield int(nodes[place]), describe


class ArrayVisitor:
    def __init__(self, state: WalkState) -> None:
        self._state = state
        self._spare_cells: dict[int, int] = {}

    def visit(self, batch: list[int]) -> None:
        state, nodes = self._state, np.array(batch, np.int32)
        state.ndarrays.frombytes(nodes.tobytes())
        addresses = state.addresses(nodes)
        self._visit_dtypes(nodes, addresses)
        bases = ndarrays.base_addresses(addresses)
        if not bases.any():
            return
        views, bases = nodes[bases != 0], bases[bases != 0]
        targets = state.find(bases).copy()
        if len(new := where(targets < 0)):
            lenders = list(map(ndarrays.base_of, state.pick(views[new])))
            targets[new] = as_nodes(state.walker.add_referents(lenders))
        state.link_pairs(views, targets, BACKING, BASE)
        types = type_addresses(state.addresses(targets))
        is_unusual = (types != id(np.ndarray)) & (types != id(bytes))
        for node in views[is_unusual].tolist():
            claim_borrowed(state, node)

    def _visit_dtypes(self, nodes: Nodes, addresses: Sizes) -> None:
        state = self._state
        dtypes, which = dtypes_of(state.objects, nodes, addresses)
        if any(flags := [dtype.isbuiltin != 1 or dtype.kind == "T" for dtype in dtypes]):
            is_own = np.array(flags)
            own = [dtype for dtype, is_so in zip(dtypes, is_own, strict=True) if is_so]
            targets = np.zeros(len(dtypes), np.int32)
            targets[is_own] = as_nodes(state.walker.add_referents(own))
            state.link_pairs(nodes[is_own[which]], targets[which[is_own[which]]], BACKING, DTYPE)
        if any(has_objects := [dtype.hasobject for dtype in dtypes]):
            for node in nodes[np.array(has_objects)[which]].tolist():
                if self._should_list_cells(values := state.objects[node]):
                    self._visit_cells(node, ndarrays.without_repeats(values))

    def _should_list_cells(self, values: Array) -> bool:
        """An owner lists its cells. A view lists its own too, to name them as its user would.

        All the views of one owner together may list only as many cells as the owner has, since a
        thousand views, or one sliding window, can have far more.
        """
        owner = ndarrays.memory_owner(values)
        if owner is values:
            return True
        if not classes.is_a(owner, np.ndarray):
            return ndarrays.is_readable(values, self._state.space)
        spare = self._spare_cells.get(id(owner), ndarrays.plain(owner).size)
        spare -= ndarrays.without_repeats(values).size
        if spare >= 0:
            self._spare_cells[id(owner)] = spare
        return bool(spare >= 0)

    def _visit_cells(self, node: int, values: Array) -> None:
        state = self._state
        for field, cells in _object_fields("", values):
            if cells.ndim == 0:
                state.link(node, [(f"{field}[()]", cells[()])], STEP)
            elif cells.size:
                label = Label(f"{field}[", "]", folds=True, shape=(0, *cells.shape[1:]))
                state.link_items(node, cells.ravel().tolist(), STEP, state.labels.number(label))


def _object_fields(path: str, values: Array) -> Iterator[tuple[str, Array]]:
    if values.dtype.names is not None:
        for name in values.dtype.names:
            yield from _object_fields(f"{path}[{name!r}]", values[name])
    elif values.dtype.kind == "O":
        yield path, values


def claim_borrowed(state: WalkState, node: int) -> None:
    """Claim the memory that an array spans, unless its owner's size already includes it."""
    values = state.objects[node]
    owner = ndarrays.memory_owner(values)
    if not ndarrays.is_plain_owner(owner):
        state.claims.append(Claim(node, *ndarrays.byte_range(values), BORROWED))
        state.lenders.add(id(owner))
