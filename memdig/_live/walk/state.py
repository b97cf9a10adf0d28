"""What one walk has found so far, shared by the parts that add to it. It ends with the walk."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..._base.progress import Progress
from ..._runtime.memory import AddressSpace
from .. import kernels
from ..kernels.codes import Ints, Nodes, Sizes, SplitDict
from ..kernels.vectors import as_nodes, as_sizes
from .labels import NO_POSITION, Labels
from .plans import Planner
from .result import PATIENCE, DescribedRows, Doubt
from .scope import Scope


class Claim(NamedTuple):
    """Memory outside any object, which a node holds. It has no address if none can share it."""

    node: int
    address: int | None
    size: int
    kind: str


class Claims:
    """In columns, with 0 for no address. A claim's kind is its number in `kind_numbers`."""

    def __init__(self) -> None:
        self.nodes, self.kinds = array("i"), array("i")
        self.addresses, self.sizes = array("q"), array("q")
        self.kind_numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def append(self, claim: Claim) -> None:
        if claim.size:
            self.nodes.append(claim.node)
            self.addresses.append(claim.address or 0)
            self.sizes.append(claim.size)
            self.kinds.append(self._number(claim.kind))

    def extend(self, nodes: Nodes, addresses: Sizes, sizes: Sizes, kind: str) -> None:
        has_data = sizes > 0
        self.nodes.frombytes(nodes[has_data].tobytes())
        self.addresses.frombytes(addresses[has_data].tobytes())
        self.sizes.frombytes(sizes[has_data].tobytes())
        self.kinds += array("i", [self._number(kind)]) * int(np.count_nonzero(has_data))

    def _number(self, kind: str) -> int:
        return self.kind_numbers.setdefault(kind, len(self.kind_numbers))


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
        self.progress = Progress("memdig: objects walked", patience=PATIENCE)
        self.space = AddressSpace()
        self.ndarrays = array("i")
        self.claims = Claims()
        self.doubts: list[Doubt] = []
        self.described_rows = DescribedRows()
        # Made-up parts that their batch has described already, and that the walker has yet to meet.
        self.blank_parts: set[int] = set()
        # Corrections to what the walker recorded.
        self.overheads: list[tuple[int | Nodes, int | Sizes]] = []
        self.retyped: list[tuple[int | Nodes, int]] = []
        # The ids of unknown objects that lend an ndarray its memory.
        self.lenders: set[int] = set()

    def link(self, node: int, named: Sequence[tuple[str, object]], cost: int) -> None:
        """Walk on from a node to these objects, by these steps."""
        if not named:
            return
        targets = self.walker.add([child for _, child in named])
        if self.keep_edges:
            labels, positions = zip(*[self.labels.parse(step) for step, _ in named], strict=True)
            self.links.add(repeat(node, len(named)), targets, cost, labels, positions)

    def link_items(self, node: int, items: list[Any], cost: int, label: int) -> None:
        """Walk on from a node to items that are told apart by position."""
        targets = self.walker.add(items)
        if self.keep_edges:
            sources = array("i", [node]) * len(items)
            self.links.add(sources, targets, cost, label, range(len(items)))

    def link_columns(
        self, sources: Nodes, steps: str | Sequence[str], found: list[Any], cost: int
    ) -> Nodes:
        """Walk on from each source to its one object, and return those objects' nodes."""
        targets = self.walker.add(found)
        if self.keep_edges:
            if isinstance(steps, str):
                labels, positions = (array("i", [n]) * len(found) for n in self.labels.parse(steps))
            else:
                parsed = zip(*map(self.labels.parse, steps), strict=True)
                labels, positions = (array("i", column) for column in parsed)
            self.links.add(array("i", sources.tobytes()), targets, cost, labels, positions)
        return as_nodes(targets)

    def link_pairs(self, sources: Nodes, targets: Nodes, cost: int, label: int) -> None:
        """Join each source to its one target."""
        if self.keep_edges:
            self.links.add(array("i", sources.tobytes()), targets, cost, label)

    def addresses(self, nodes: Nodes) -> Sizes:
        return as_sizes(self.walker.addresses(nodes))

    def find(self, wanted: Sizes | list[Any]) -> Nodes:
        return as_nodes(self.walker.find(wanted))

    def pick(self, nodes: Ints) -> list[Any]:
        return list(map(self.objects.__getitem__, nodes.tolist()))
