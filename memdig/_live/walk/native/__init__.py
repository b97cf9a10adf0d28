"""The memory behind native handles: objects whose data a C, C++ or Rust library keeps.

survey.py finds them, and sizes them by a library's formula or a bounded look. With `native=True`,
measure.py releases them in a sealed copy of the process, and puts what that shows in their place.
"""

from dataclasses import replace

import numpy as np

from ...._runtime.cpython import classes
from ...adapters.contents import Contents
from ...adapters.formula import Measurable
from ...kernels.codes import Mask, Nodes, Sizes
from ..result import Doubt
from ..state import WalkState
from .groups import ADVICE, Group
from .survey import Survey

# Of a class with many handles, only the large ones get rows.
_FEW_ROWS, _SMALLEST_ROW, _SMALLEST_OF_MANY = 100, 4 * 1024, 64 * 1024


def account_for_handles(
    state: WalkState, sizes: Sizes, types: Nodes, to_look_at: Mask | None = None
) -> None:
    """Add the handles' bytes to `sizes` or to the claims, and their doubts to the state's."""
    if not state.doubts and not any(facts.may_hide_memory for facts in state.type_table.facts):
        return
    if to_look_at is not None:
        state.doubts = [doubt for doubt in state.doubts if to_look_at[doubt.node]]
    survey = Survey(state, sizes, types)
    groups = survey.groups(to_look_at)
    state.doubts = [
        doubt
        for doubt in state.doubts
        if doubt.code != "unmeasured"
        or not (doubt.node in survey.covered or id(state.objects[doubt.node]) in state.lenders)
    ]
    if state.scope.native:
        from .measure import measure  # few need it, and it takes time to import

        flagged = [doubt for doubt in state.doubts if _can_be_released(state, types, doubt)]
        state.doubts = [
            doubt for doubt in state.doubts if not _can_be_released(state, types, doubt)
        ]
        groups = measure(survey, groups, flagged)
    else:
        state.doubts = [
            replace(doubt, reason=f"{doubt.reason} {ADVICE}")
            if doubt.code == "unmeasured" and _can_be_released(state, types, doubt)
            else doubt
            for doubt in state.doubts
        ]
        groups = [
            group.judged(group.code, f"{group.reason} {ADVICE}")
            if group.code == "unmeasured"
            else group
            for group in groups
        ]
    for group in groups:
        _record(state, sizes, group)


def _can_be_released(state: WalkState, types: Nodes, doubt: Doubt) -> bool:
    """Whether an adapter's doubt is about native memory that the object's destructor would free."""
    describe = state.type_table.facts[types[doubt.node]].describe
    native = classes.native_base(type(state.objects[doubt.node]))
    is_open = doubt.code == "unmeasured" or isinstance(doubt.reason, Measurable)
    is_container = classes.library(native) == "builtins" and classes.is_standard(native)
    return is_open and describe is not None and (not is_container or "Capsule" in native.__name__)


def _record(state: WalkState, sizes: Sizes, group: Group) -> None:
    nodes = group.nodes
    smallest = _SMALLEST_ROW if len(nodes) <= _FEW_ROWS else _SMALLEST_OF_MANY
    is_row = (group.sizes >= smallest) & group.has_rows
    if is_row.any():
        is_row &= ~np.isin(nodes, np.frombuffer(state.described_rows.nodes, np.int32))
    sizes[nodes[~is_row]] += group.sizes[~is_row]
    state.claims.extend(
        nodes[is_row], np.zeros(is_row.sum(), np.int64), group.sizes[is_row], "heap"
    )
    for node, size in zip(nodes[is_row].tolist(), group.sizes[is_row].tolist(), strict=True):
        state.described_rows.add(node, (), Contents(shape=(), dtype="native", nbytes=size))
    if group.code:
        state.doubts += (Doubt(node, group.code, group.reason) for node in nodes.tolist())
