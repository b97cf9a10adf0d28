"""What a finished walk hands on. Nothing that reads it changes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._model.records import KINDS
from ..kernels.codes import Costs, Ints, Mask, Nodes, Sizes
from ..kernels.vectors import NO_NODES
from .described_rows import DescribedRows
from .labels import Labels
from .scope import Scope
from .type_table import TypeTable

# A walk and its report show their progress only after two seconds.
PATIENCE = 4


@dataclass(frozen=True)
class Doubt:
    """Why a node's size is an "estimate", or leaves something "unmeasured"."""

    node: int
    code: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Buffers:
    """The nodes of pure data. A kind is a place in KINDS, and an address is 0 if it is unknown.

    A buffer's size leaves out what Python objects own between its start and its stop.
    """

    sizes: Sizes
    kinds: Nodes
    holders: Nodes
    starts: Sizes
    stops: Sizes

    def __len__(self) -> int:
        return len(self.sizes)


_NO_SIZES = np.zeros(0, np.int64)
NO_BUFFERS = Buffers(
    sizes=_NO_SIZES, kinds=NO_NODES, holders=NO_NODES, starts=_NO_SIZES, stops=_NO_SIZES
)


@dataclass(frozen=True, kw_only=True)
class Edges:
    """Node `n`'s edges are `offsets[n]` up to `offsets[n + 1]`, in `targets` and `costs`."""

    offsets: Nodes
    targets: Nodes
    costs: Costs
    # The edges that Python code added to the walker's own, in order, and their steps.
    linked: Nodes
    link_labels: Nodes
    link_positions: Nodes

    def own_stops(self, nodes: Ints) -> Nodes:
        """Where each node's edges from the walker end, and its links begin."""
        stops, links_before = self.offsets[1:].take(nodes), self.linked.searchsorted
        counts = links_before(stops) - links_before(self.offsets.take(nodes))
        return stops - counts.astype(np.int32)


@dataclass(frozen=True, kw_only=True)
class Walk:
    """Flat arrays with an entry for each node. Node 0 is the root, and buffers come last."""

    scope: Scope
    objects: Sequence[Any]
    addresses: Callable[[Nodes], Sizes]
    sizes: Sizes
    types: Nodes
    type_table: TypeTable
    edges: Edges
    labels: Labels
    ndarrays: Nodes
    owns_data: Mask
    described_rows: DescribedRows
    instances_with_dicts: Nodes
    buffers: Buffers
    doubts: Sequence[Doubt]

    @property
    def first_buffer(self) -> int:
        return len(self.types) - len(self.buffers)

    def kind(self, node: int) -> str:
        place = node - self.first_buffer
        return KINDS[self.buffers.kinds[place]] if place >= 0 else "heap"

    def type_name(self, node: int) -> str:
        return self.type_table.facts[int(self.types[node])].name

    def pick(self, nodes: Ints) -> list[Any]:
        return list(map(self.objects.__getitem__, nodes.tolist()))
