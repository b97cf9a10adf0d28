"""Walks on from objects that have an adapter."""

from collections import defaultdict
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..._introspect import classes, instances
from ..._introspect.references import attribute_references, is_name, named_references
from ..adapters.batch import Batch, Batched, backing_steps
from ..adapters.contents import Contents
from ..kernels.codes import BACKING, FREE, LATE, STEP, Nodes
from . import visit_batch
from .claims import Claim
from .labels import Label
from .plans import facts_about
from .result import Doubt
from .state import WalkState

_NOTHING_HIDDEN = Contents()
_LARGEST_BATCH = 4096


def visit_all(state: WalkState, nodes: list[int]) -> None:
    """Walk on from the nodes that the walker has handed back."""
    if state.blank_parts:
        blanks, state.blank_parts = state.blank_parts, set()
        nodes = [node for node in nodes if node not in blanks]
    adapters: dict[int, Any] = {}
    batches: dict[int, list[int]] = defaultdict(list)
    for node in nodes:
        if (key := id(cls := type(state.objects[node]))) not in adapters:
            adapters[key] = facts_about(cls).describe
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
    singles = dict(visit_batch.record(state, nodes, batch))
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
    if data := state.type_table.class_data.get(id(type(obj))):
        named += class_references(obj, data)

    state.link(node, [pair for pair in named if pair[0] and pair[1] is not None], STEP)
    state.link(node, [pair for pair in named if not pair[0]], FREE)
    for prefix, items in (contents.indexed or {}).items():
        label = state.labels.number(Label(f"{prefix}[", "]", folds=True))
        state.link_items(node, items, STEP, label)  # type: ignore[arg-type]
    backing = [part for part in contents.backing if part is not None]
    state.link(node, list(zip(backing_steps(len(backing)), backing, strict=True)), BACKING)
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
