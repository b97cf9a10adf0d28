"""Samples where the large holders lie in memory, so that another process can be compared with them.

A forked worker has its parent's addresses. So a few objects of a holder tell whether a worker has
the same ones, and whether it has copied their pages.
"""

import mmap
from collections import Counter, defaultdict
from types import FrameType, ModuleType

import numpy as np

from ..._model.footprints import MARK_BYTES, MARK_OFFSET, Footprint
from ..._model.records import KINDS
from ..._runtime.memory import try_read
from ..adapters.contents import Contents
from ..graph.graph import Graph
from ..graph.names import with_ancestors
from ..kernels.codes import BACKING, Nodes, Sizes
from ..kernels.vectors import CHUNK, NO_NODES
from .routes import Routes

_SAMPLES = 8192
_SMALLEST_HOLDER, _FEWEST_SAMPLES = 1024 * 1024, 16
_MOST_HOLDERS, _MOST_MARKS = 500, 256
_NEARLY_ALL = 0.95
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def by_pages(graph: Graph) -> list[Footprint]:
    """By the pages that hold its objects' reference counts, which reading an object writes to."""
    small_bytes = sum(
        int(np.minimum(graph.sizes[nodes], mmap.PAGESIZE).sum()) for nodes in _in_chunks(graph)
    )
    stride = max(small_bytes // mmap.PAGESIZE // _SAMPLES, 1)
    chosen: dict[int, int] = {}
    for nodes in _in_chunks(graph):
        nodes = nodes[nodes < graph.walk.first_buffer]
        pages = graph.walk.addresses(nodes) // mmap.PAGESIZE
        # Every so many pages would fall in step with the allocator's pools.
        is_chosen = (pages.astype(np.uint64) * _SCRAMBLE >> np.uint64(32)) % np.uint64(stride) == 0
        pages, firsts = np.unique(pages[is_chosen], return_index=True)
        # The furthest from the root wins a page, and so a container's items win over itself.
        chosen.update(zip(pages.tolist(), nodes[is_chosen][firsts].tolist(), strict=True))
    return _footprints(graph, Counter(chosen.values()), stride * mmap.PAGESIZE, whole=False)


def by_bytes(graph: Graph) -> list[Footprint]:
    """Whole variables by size, without what is mapped, shared or on a device."""
    first_buffer = graph.walk.first_buffer
    is_elsewhere = graph.walk.buffers.kinds != KINDS.index("heap")

    def sizes_of(nodes: Nodes) -> Sizes:
        sizes, is_buffer = graph.sizes[nodes].astype(np.int64), nodes >= first_buffer
        sizes[is_buffer] *= ~is_elsewhere[nodes[is_buffer] - first_buffer]
        return sizes

    total = sum(int(sizes_of(nodes).sum()) for nodes in _in_chunks(graph))
    stride, passed = max(total // _SAMPLES, mmap.PAGESIZE), 0
    samples: Counter[int] = Counter()
    for nodes in _in_chunks(graph):
        ends = passed + sizes_of(nodes).cumsum()
        counts = np.diff(ends // stride, prepend=passed // stride)
        for node, count in zip(
            nodes[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True
        ):
            while node >= first_buffer:  # a buffer is known by the object that holds it
                node = int(graph.parents[node])
            samples[node] += count
        passed = int(ends[-1])
    return _footprints(graph, samples, stride, whole=True)


def _in_chunks(graph: Graph) -> list[Nodes]:
    return [graph.order[start : start + CHUNK] for start in range(1, len(graph.order), CHUNK)]


def _footprints(
    graph: Graph, samples: Counter[int], bytes_each: int, *, whole: bool
) -> list[Footprint]:
    """A sample counts for the nearest node on its path that has enough of them below it.

    With `whole`, a variable is not split, though a part that is nearly all of it takes its place.
    """
    sampled = np.array(list(samples), np.int32) if samples else NO_NODES
    nodes = graph.in_order(with_ancestors(graph, sampled))[1:]
    links = list(zip(nodes.tolist(), graph.parents[nodes].tolist(), strict=True))
    below, enough = Counter(samples), max(_SMALLEST_HOLDER // bytes_each, _FEWEST_SAMPLES)
    for node, parent in reversed(links):
        below[parent] += below[node]
    holder_of = {0: 0}
    members: dict[int, list[int]] = defaultdict(list)
    for node, parent in links:
        is_holder = below[node] >= enough
        if is_holder and whole and not _is_namespace(graph, parent):
            is_holder = holder_of[parent] == parent and below[node] >= _NEARLY_ALL * below[parent]
            is_holder &= graph.costs[graph.parent_edges[node]] != BACKING
        holder_of[node] = node if is_holder else holder_of[parent]
        members[holder_of[node]] += [node] * samples[node]
    holders = [holder for holder in members if len(members[holder]) >= enough]
    # What is left directly under a module is its code, of which no advice about data is true.
    holders = [holder for holder in holders if not _is_namespace(graph, holder)]
    holders = sorted(holders, key=lambda holder: -len(members[holder]))[:_MOST_HOLDERS]
    if not holders:
        return []
    routes = Routes(graph, with_ancestors(graph, np.array(holders, np.int32)).astype(np.int32))
    found = []
    for holder in holders:
        marked = np.array(members[holder][:: -(-len(members[holder]) // _MOST_MARKS)], np.int32)
        addresses = graph.walk.addresses(marked).tolist()
        marks = [(try_read(at + MARK_OFFSET, MARK_BYTES) or b"").hex() for at in addresses]
        size = len(members[holder]) * bytes_each
        found.append(Footprint(routes.path(holder, holder), size, addresses, marks))
    return found


def _is_namespace(graph: Graph, node: int) -> bool:
    kind, above = (type(graph.objects[at]) for at in (node, max(int(graph.parents[node]), 0)))
    return not node or issubclass(kind, (ModuleType, FrameType, Contents)) or above is ModuleType
