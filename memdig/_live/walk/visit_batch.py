"""Adds what an adapter said about a batch of objects to the walk."""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

from ..adapters.batch import Batch
from ..adapters.contents import Contents
from ..kernels.codes import BACKING, LATE, STEP, Nodes
from .labels import Label
from .state import WalkState

_COSTS = {"children": STEP, "internals": LATE, "backing": BACKING}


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
