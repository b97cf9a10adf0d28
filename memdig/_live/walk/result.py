"""What a finished walk hands on. Nothing that reads it changes it."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.lazy import cached_property
from ..._model.records import KINDS
from ..._runtime import ndarrays
from ..adapters.batch import Rows
from ..adapters.contents import Contents
from ..kernels import where_in
from ..kernels.codes import Costs, Ints, LeafSizes, Mask, Nodes, Sizes
from ..kernels.vectors import NO_NODES, run_lengths, run_starts
from .labels import Labels
from .scope import Scope
from .type_table import TypeTable

# A walk and its report show their progress only after two seconds.
PATIENCE = 4
UNKNOWN = -1


class DescribedRows(Mapping[int, Contents]):
    """Columns in the order of `nodes`. After the walk, it also maps a node to its details."""

    def __init__(self) -> None:
        self.nodes, self.nbytes, self.is_view = array("i"), array("q"), array("B")
        self.shapes: list[Sequence[int]] = []
        self.dtypes: list[str | None] = []
        # A row's own details, or the first row of its batch and the function that gives them.
        self._details: list[Contents | tuple[int, Callable[[int], Contents]]] = []

    def add(self, node: int, shape: Sequence[int], contents: Contents) -> None:
        self.nodes.append(node)
        self.nbytes.append(UNKNOWN if contents.nbytes is None else contents.nbytes)
        self.is_view.append(bool(contents.is_view))
        self.shapes.append(shape)
        self.dtypes.append(contents.dtype)
        self._details.append(contents)

    def add_batch(self, nodes: Nodes, rows: Rows) -> None:
        self._details += [(len(self), rows.details)] * len(nodes)
        self.nodes.frombytes(nodes.tobytes())
        self.nbytes.frombytes(np.asarray(rows.nbytes, np.int64).tobytes())
        self.is_view.frombytes(np.asarray(rows.is_view, bool).tobytes())
        self.shapes += rows.shapes
        self.dtypes += rows.dtypes

    @cached_property
    def _places(self) -> dict[int, int]:
        return dict(zip(self.nodes, range(len(self)), strict=True))

    def __getitem__(self, node: int) -> Contents:
        details = self._details[place := self._places[node]]
        if isinstance(details, Contents):
            return details
        first, details_at = details
        return details_at(place - first)

    def __contains__(self, node: object) -> bool:
        return node in self._places

    def __iter__(self) -> Iterator[int]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)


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
    # It is empty if every object has a node. See leaves.py.
    leaf_sizes: LeafSizes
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
        """Of a node, or of a leaf by its id."""
        if node >= len(self.types):
            node = int(self.edges.targets[node - len(self.types)])
        return self.type_table.facts[int(self.types[node])].name

    def nodes_of_types(self, numbers: Sequence[int]) -> Nodes:
        is_wanted = np.zeros(len(self.type_table.facts), bool)
        is_wanted[list(numbers)] = True
        return where_in(self.types, is_wanted)

    def pick(self, nodes: Ints) -> list[Any]:
        return list(map(self.objects.__getitem__, nodes.tolist()))


class ArrayForms:
    """Array `i` has the dtype `dtypes[which_dtype[i]]`, and `ndims[i]` of the `lengths`."""

    def __init__(self, walk: Walk, nodes: Nodes) -> None:
        addresses = walk.addresses(nodes)
        self.dtypes, self.which_dtype = dtypes_of(walk.objects, nodes, addresses)
        self.ndims, self.lengths = ndarrays.shapes(addresses)
        self.nbytes: Sizes = np.array([d.itemsize for d in self.dtypes], np.int64)[self.which_dtype]
        if len(self.lengths):
            shaped = self.ndims > 0
            starts = (self.ndims.cumsum() - self.ndims)[shaped]
            self.nbytes[shaped] *= np.multiply.reduceat(self.lengths, starts)


def dtypes_of(
    objects: Sequence[Any], nodes: Nodes, addresses: Sizes
) -> tuple[list[np.dtype[Any]], Ints]:
    """The different dtype objects of these arrays, in the order met, and which each array has."""
    pointers = ndarrays.dtype_addresses(addresses)
    # Neighbours mostly have the same dtype, so only the first of each run is looked at.
    starts = run_starts(pointers)
    numbers: dict[int, int] = {}
    dtypes: list[np.dtype[Any]] = []
    runs = []
    for pointer, node in zip(pointers[starts].tolist(), nodes[starts].tolist(), strict=True):
        if pointer not in numbers:
            numbers[pointer] = len(dtypes)
            dtypes.append(ndarrays.dtype_of(objects[node]))
        runs.append(numbers[pointer])
    return dtypes, np.array(runs, np.int32).repeat(run_lengths(starts, len(nodes)))
