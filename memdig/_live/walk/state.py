"""What one walk has found so far, shared by the parts that add to it. It ends with the walk."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from ..._introspect.memory import AddressSpace
from .. import kernels
from ..adapters.contents import Contents
from ..kernels.codes import Ints, Nodes, Sizes, SplitDict
from ..kernels.vectors import as_nodes, as_sizes
from .labels import NO_POSITION, Labels
from .plans import Planner
from .result import Doubt
from .scope import Scope


@dataclass(frozen=True)
class Claim:
    """Memory that a node keeps alive, which other nodes may claim too."""

    node: int
    address: int | None
    size: int
    kind: str


class Links:
    """Edges that Python code adds to the walker's own, in columns."""

    def __init__(self) -> None:
        self.sources, self.targets = array("i"), array("i")
        self.labels, self.positions, self.costs = array("i"), array("i"), array("B")

    def add(
        self,
        sources: Iterable[int],
        targets: Any,
        cost: int,
        labels: Iterable[int] | int,
        positions: Iterable[int] | None = None,
    ) -> None:
        before = len(self.targets)
        self.targets.frombytes(memoryview(targets).cast("B"))
        count = len(self.targets) - before
        self.sources.extend(sources)
        self.costs.frombytes(bytes([cost]) * count)
        self.labels.extend(array("i", [labels]) * count if isinstance(labels, int) else labels)
        self.positions.extend(array("i", [NO_POSITION]) * count if positions is None else positions)


class WalkState:
    def __init__(self, scope: Scope, *, keep_edges: bool) -> None:
        self.scope, self.planner = scope, Planner(scope)
        self.type_table = self.planner.type_table
        self.walker = kernels.active.Walker(
            self.planner.plan_for, self.planner.stops_at_dict, SplitDict, keep_edges
        )
        self.objects = self.walker.objects
        self.keep_edges = keep_edges
        self.labels, self.links = Labels(), Links()
        self.space = AddressSpace()
        self.ndarrays = array("i")
        self.claims: list[Claim] = []
        self.doubts: list[Doubt] = []
        # Nodes that are no ndarrays but get a row.
        self.described_rows: dict[int, Contents] = {}
        # Corrections to what the walker recorded.
        self.overheads: list[tuple[int, int]] = []
        self.retyped: list[tuple[int, int]] = []
        # The ids of unknown objects that lend an ndarray its memory.
        self.lenders: set[int] = set()

    def link(self, node: int, named: Sequence[tuple[str, object]], cost: int) -> None:
        """Walk on from a node to these objects, by these steps."""
        if not named:
            return
        targets = self.walker.add([child for _, child in named])
        if self.keep_edges:
            labels, positions = zip(*(self.labels.parse(step) for step, _ in named), strict=True)
            self.links.add(repeat(node, len(named)), targets, cost, labels, positions)

    def link_items(self, node: int, items: list[Any], cost: int, label: int) -> None:
        """Walk on from a node to items that are told apart by position."""
        targets = self.walker.add(items)
        if self.keep_edges:
            sources = array("i", [node]) * len(items)
            self.links.add(sources, targets, cost, label, range(len(items)))

    def link_pairs(self, sources: Nodes, targets: Nodes, cost: int, label: int) -> None:
        """Join each source to its one target."""
        if self.keep_edges:
            self.links.add(array("i", sources.tobytes()), targets, cost, label)

    def addresses(self, nodes: Nodes) -> Sizes:
        return as_sizes(self.walker.addresses(nodes))

    def find(self, addresses: Sizes) -> Nodes:
        return as_nodes(self.walker.find(addresses))

    def pick(self, nodes: Ints) -> list[Any]:
        return list(map(self.objects.__getitem__, nodes.tolist()))
