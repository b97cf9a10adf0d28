"""Handles of one class that share a verdict, and the words of each verdict."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...kernels.codes import Mask, Nodes, Sizes
from .look import Sight

UNKNOWN = "It points to native memory of unknown size."
ADVICE = "On Linux, native=True measures it; memdig.register can describe it."


@dataclass(frozen=True, kw_only=True)
class Group:
    """`sizes` has the native bytes to count for each node. `code` is None if they are exact."""

    nodes: Nodes
    sizes: Sizes
    code: str | None = None
    reason: str = ""
    # Whether they are a measure of the whole, which deserves a row, or only what a look saw.
    has_rows: bool = False
    # By node: what a look saw, for those that had one.
    sights: dict[int, Sight] = field(default_factory=dict)
    # By node: the other nodes to release with it, such as a wrapper's pointer.
    parts: dict[int, list[int]] = field(default_factory=dict)

    def only(self, chosen: Mask) -> "Group":
        return replace(self, nodes=self.nodes[chosen], sizes=self.sizes[chosen])

    def judged(self, code: str | None, reason: str = "") -> "Group":
        return replace(self, code=code, reason=reason)


def uncounted(nodes: Nodes, code: str | None = None, reason: str = "") -> Group:
    return Group(nodes=nodes, sizes=np.zeros(len(nodes), np.int64), code=code, reason=reason)


def spread(count: int, most: int) -> list[int]:
    """Up to `most` places below `count`, in an order whose every beginning is spread evenly."""
    places = np.linspace(0, count - 1, min(count, most)).astype(int).tolist()
    order = sorted(range(len(places)), key=lambda at: f"{at:016b}"[::-1])
    return [places[at] for at in order]
