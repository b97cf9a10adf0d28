"""What a finished walk hands on. Nothing that reads it changes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..adapters.contents import Contents
from ..kernels.codes import Costs, Ints, Mask, Nodes, Sizes
from .labels import Labels
from .scope import Scope
from .type_table import TypeTable


@dataclass(frozen=True)
class Doubt:
    """Why a node's size is an "estimate", or leaves something "unmeasured"."""

    node: int
    code: str
    reason: str


@dataclass(frozen=True)
class Buffer:
    """A node of pure data."""

    size: int
    kind: str
    holder: int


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
    # Nodes that are no ndarrays but get a row, because their adapter gave a shape.
    described_rows: Mapping[int, Contents]
    instances_with_dicts: Nodes
    buffers: Sequence[Buffer]
    doubts: Sequence[Doubt]

    @property
    def first_buffer(self) -> int:
        return len(self.types) - len(self.buffers)

    def kind(self, node: int) -> str:
        return self.buffers[node - self.first_buffer].kind if node >= self.first_buffer else "heap"

    def type_name(self, node: int) -> str:
        return self.type_table.facts[int(self.types[node])].name

    def pick(self, nodes: Ints) -> list[Any]:
        return list(map(self.objects.__getitem__, nodes.tolist()))
