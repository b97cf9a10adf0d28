"""What the findings about savings share."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.cpython import classes
from ..graph.graph import Graph
from ..graph.ownership import Ownership
from ..kernels.codes import BACKING, Mask
from ..kernels.vectors import distinct, rows_of, where
from .autograd import Regrouped

# Savings this small are still gathered, since like siblings add up.
SMALLEST_PART = 256
_ADVISED_LIBRARIES = ("numpy", "pandas", "pyarrow", "torch", "xarray")


@dataclass(frozen=True)
class Advice:
    code: str
    row: int
    saving: int
    message: str
    # Advice folds into one finding only if it has the same remedy.
    remedy: str = ""


def library_of(graph: Graph, ownership: Ownership, row: int) -> str:
    if not ownership.is_described[row]:
        return "numpy"
    node = int(ownership.nodes[row])
    bases = classes.mro(type(graph.objects[node]))
    libraries = [graph.walk.type_name(node).partition(".")[0], *map(classes.library, bases)]
    return next((library for library in libraries if library in _ADVISED_LIBRARIES), "")


def is_saved_for_backward(graph: Graph, ownership: Ownership, row: int) -> bool:
    """Users cannot replace what only an autograd graph holds."""
    return isinstance(graph, Regrouped) and bool(graph.is_inside[ownership.nodes[row]])


def needed_by_others(graph: Graph, ownership: Ownership) -> Mask:
    """The nodes that something other than an array keeps alive, so that no copy would free them."""
    needed = np.zeros(graph.count, bool)
    needed[graph.order[~graph.is_backing(graph.order)]] = True
    needed[ownership.nodes] = False
    nodes = graph.sources(where(graph.costs == BACKING))
    nodes = distinct(nodes[needed[nodes]])
    while len(nodes):
        edges, _ = rows_of(graph.offsets, nodes)
        nodes = distinct(graph.targets[edges[graph.costs[edges] == BACKING]])
        nodes = nodes[~needed[nodes]]
        needed[nodes] = True
    return needed
