"""igraph's graphs: four vectors with an entry for each edge, and two with one for each vertex."""

from typing import Any

import igraph

from ..._runtime.cpython import classes
from ..._runtime.memory import WORD, try_words
from .formula import Formula, each

_GRAPH_BYTES, _INDEX_BYTES = 200, 8


def _graph(graph: Any) -> int:
    edges, vertices = igraph.GraphBase.ecount(graph), igraph.GraphBase.vcount(graph) + 1
    used = _INDEX_BYTES * edges, _INDEX_BYTES * vertices
    # A vector is its start, the end of its room, and the end of its entries.
    fields = try_words(id(graph), classes.basic_size(igraph.GraphBase) // WORD) or []
    spare = sum(
        room_end - end
        for start, room_end, end in zip(fields, fields[1:], fields[2:], strict=False)
        if end - start in used and start < end <= room_end <= start + 4 * max(used)
    )
    return int(_GRAPH_BYTES + 4 * used[0] + 2 * used[1] + spare)


FORMULAS = {"igraph.GraphBase": Formula(each(_graph))}
