"""Regroups each autograd graph as one part, with what it saved listed by operation.

The walk follows `.next_functions` from operation to operation, which gives paths that are true but
hundreds of characters long. The regrouped graph has the same nodes, and other edges between them:

    tensor  .grad_fn<saved for backward>  <AddmmBackward0>  [3]
"""

from dataclasses import replace

import numpy as np

from ....._base.lazy import cached_property
from ....._model.autograd_paths import SAVED_FOR_BACKWARD
from ....._runtime.cpython import classes
from ....graph.graph import Graph
from ....kernels.codes import BACKING, CUT, EMPTY, FREE, LATE, STEP, Ints, Mask, Nodes
from ....kernels.vectors import rank_in_run, rows_of, where
from ....report.extension import Regrouped
from ....walk.labels import BUFFER, INDEX, NO_POSITION, Label
from ....walk.result import Edges

_ENTRY = f".grad_fn<{SAVED_FOR_BACKWARD}>"
_ACCUMULATOR = "AccumulateGrad"
_LEAF = "leaf"


class WithAutograd(Regrouped):
    @cached_property
    def entries(self) -> Nodes:
        """The edges from tensors to their autograd graphs."""
        return labelled(self, _ENTRY)

    @cached_property
    def is_inside(self) -> Mask:
        """Whether each node is kept alive only by a tensor's `grad_fn`."""
        return (self.ranks >= 0) & (self.without(self.entries).ranks < 0)


def regrouped(graph: Graph) -> Graph:
    """The graph itself, if it has no autograd operation."""
    table = graph.type_table
    names = {
        number: classes.qualname(cls)
        for number, (cls, facts) in enumerate(zip(table.classes, table.facts, strict=True))
        if facts.describe and classes.lookup(cls, "_sequence_nr") is not classes.MISSING
    }
    if not names:
        return graph
    return WithAutograd(replace(graph.walk, edges=_Regrouping(graph, names).edges()), graph)


class _Regrouping:
    """An operation is known by its place in `_nodes`, which has the nearest first.

    A graph's nearest operation is its head, and stands for the whole. One operation of each name
    stands for that group, and the rest count as its own bytes.
    """

    def __init__(self, graph: Graph, names: dict[int, str]) -> None:
        self._graph, self._labels = graph, graph.walk.labels
        self._names = sorted({_ACCUMULATOR, *names.values()})
        name_of_type = np.full(len(graph.type_table.facts), -1, np.int32)
        name_of_type[list(names)] = list(map(self._names.index, names.values()))
        self._nodes: Nodes = graph.order[name_of_type[graph.types[graph.order]] >= 0]
        self._name_of = name_of_type[graph.types[self._nodes]]
        self._is_accumulator: Mask = self._name_of == self._names.index(_ACCUMULATOR)
        self._places = np.full(graph.count, -1, np.int32)
        self._places[self._nodes] = np.arange(len(self._nodes))

        self._old, degrees = rows_of(graph.offsets, self._nodes)
        is_followed = graph.costs[self._old] != CUT
        self._sources = np.arange(len(self._nodes), dtype=np.int32).repeat(degrees)[is_followed]
        self._targets: Nodes = graph.targets[self._old[is_followed]]
        self._heads = self._find_heads()
        # Backwards, so that a head stands for its group only if it is alone in it.
        last = _first_alike(self._heads[::-1], self._name_of[::-1])[::-1]
        self._groups = len(last) - 1 - last
        self._claims = labelled(graph, BUFFER)
        self._buffers = np.arange(graph.count, dtype=np.int32)
        self._buffers[graph.sources(self._claims)] = graph.targets[self._claims]
        self._new: list[Ints] = []

    def _find_heads(self) -> Nodes:
        """All graphs of a model share its accumulators, so one belongs only to the first."""
        onward = self._places[self._targets]
        is_first_way = self._graph.parents[self._targets] == self._nodes[self._sources]
        joins = (onward >= 0) & (~self._is_accumulator[onward] | is_first_way)
        return components(len(self._nodes), self._sources[joins], onward[joins])

    def edges(self) -> Edges:
        self._link_operations()
        heads, savers, items = self._items()
        self._link_items(heads, savers, items)
        graph, old = self._graph, self._graph.walk.edges
        targets, costs, labels = graph.targets.copy(), graph.costs.copy(), old.link_labels.copy()
        costs[self._old] = costs[self._needless_claims(items)] = CUT
        entries = labelled(graph, ".grad_fn")
        entries = entries[self._places[targets[entries]] >= 0]
        targets[entries] = self._nodes[self._heads[self._places[targets[entries]]]]
        labels[old.linked.searchsorted(entries)] = self._labels.parse(_ENTRY)[0]
        changed = replace(old, targets=targets, costs=costs, link_labels=labels)
        return _with_links(changed, np.concatenate(self._new, axis=1))

    def _add(
        self,
        sources: Ints,
        targets: Ints,
        cost: int,
        labels: Ints | int,
        positions: Ints | int = NO_POSITION,
    ) -> None:
        self._new.append(np.array(np.broadcast_arrays(sources, targets, cost, labels, positions)))

    def _link_operations(self) -> None:
        nodes, places = self._nodes, np.arange(len(self._nodes))
        leads = (self._groups == places) & ~self._is_accumulator & (self._heads != places)
        labels = np.array([self._labels.number(Label(f"<{name}>")) for name in self._names])
        self._add(nodes[self._heads[leads]], nodes[leads], STEP, labels[self._name_of[leads]])
        owners = np.where(self._is_accumulator, self._heads, self._groups)
        rest = (owners != places) & (self._heads != places)
        self._add(nodes[owners[rest]], nodes[rest], FREE, EMPTY)

    def _items(self) -> tuple[Nodes, Nodes, Nodes]:
        """What each graph holds, once and leaves first: its head, its operation, and the node."""
        graph, onward = self._graph, self._places[self._targets]
        is_item = onward < 0
        # A graph that reaches another's accumulator reaches that one's leaf too.
        shared = where(~is_item & self._is_accumulator[onward])
        edges, degrees = rows_of(graph.offsets, self._targets[shared])
        is_leaf = graph.costs[edges] == STEP
        callers = np.append(self._sources[shared].repeat(degrees)[is_leaf], self._sources[is_item])
        savers = np.append(onward[shared].repeat(degrees)[is_leaf], self._sources[is_item])
        items = np.append(graph.targets[edges[is_leaf]], self._targets[is_item])
        is_new = _first_alike(self._heads[callers], items) == np.arange(len(items))
        return self._heads[callers][is_new], savers[is_new], items[is_new]

    def _link_items(self, heads: Nodes, savers: Nodes, items: Nodes) -> None:
        # Tensors over one buffer go under the first of them, so that one operation has its bytes.
        firsts = _first_alike(heads, self._own_buffers(items))
        again = where(firsts != np.arange(len(items)))
        again = again[firsts[again].argsort(kind="stable")]
        label = self._labels.number(Label("<again ", ">", folds=True))
        self._add(items[firsts[again]], items[again], LATE, label, rank_in_run(firsts[again]))

        rest = where(firsts == np.arange(len(items)))
        groups = heads[rest].astype(np.int64) << 32 | self._name_of[savers[rest]]
        order = groups.argsort(kind="stable")
        heads, savers, items = (column[rest[order]] for column in (heads, savers, items))
        owners = np.where(self._is_accumulator[savers], heads, self._groups[savers])
        words = (_LEAF if name == _ACCUMULATOR else name for name in self._names)
        named = np.array([self._labels.number(Label(f"<{w}>[", "]", folds=True)) for w in words])
        labels = np.where(owners == heads, named[self._name_of[savers]], INDEX)
        self._add(self._nodes[owners], items, LATE, labels, rank_in_run(groups[order]))

    def _own_buffers(self, items: Nodes) -> Nodes:
        """Each item's buffer; or the item itself, if it has none or is held from elsewhere too."""
        graph = self._graph
        is_other_way = graph.costs < BACKING
        is_other_way[self._old] = False
        is_shared = np.zeros(graph.count, bool)
        is_shared[graph.targets[is_other_way]] = is_shared[0] = True
        is_shared[items[_first_alike(items) != np.arange(len(items))]] = True
        return np.where(is_shared[items], items, self._buffers[items])

    def _needless_claims(self, items: Nodes) -> Nodes:
        """A saved view holds its buffer through its base too. So a weight keeps its own bytes."""
        graph, to_bases = self._graph, labelled(self._graph, "<backing>")
        views = graph.sources(to_bases)
        views = views[self._buffers[views] == self._buffers[graph.targets[to_bases]]]
        return self._claims[np.isin(graph.sources(self._claims), np.intersect1d(views, items))]


def _with_links(edges: Edges, links: Ints) -> Edges:
    """`links` has rows of sources, targets, costs, labels and positions."""
    sources, targets, costs, labels, positions = links[:, links[0].argsort(kind="stable")]
    before = edges.offsets[sources + 1]
    among_links = edges.linked.searchsorted(before)
    moved = edges.linked + before.searchsorted(edges.linked, "right").astype(np.int32)
    offsets = edges.offsets.copy()
    offsets[1:] += np.bincount(sources, minlength=len(offsets) - 1).cumsum(dtype=np.int32)
    return Edges(
        offsets=offsets,
        targets=np.insert(edges.targets, before, targets),
        costs=np.insert(edges.costs, before, costs),
        linked=np.insert(moved, among_links, before + np.arange(len(before))),
        link_labels=np.insert(edges.link_labels, among_links, labels),
        link_positions=np.insert(edges.link_positions, among_links, positions),
    )


def labelled(graph: Graph, step: str | int) -> Nodes:
    """The edges that adapters added with this step or label, but for excluded ones."""
    label = graph.walk.labels.parse(step)[0] if isinstance(step, str) else step
    edges: Nodes = graph.walk.edges.linked[graph.walk.edges.link_labels == label]
    return edges[graph.costs[edges] != CUT]  # type: ignore[no-any-return]


def components(count: int, sources: Ints, targets: Ints) -> Nodes:
    """For each of `count` points, the lowest one that these edges join it to, either way."""
    lowest = np.arange(count, dtype=np.int32)
    while (apart := lowest[sources] != lowest[targets]).any():
        sources, targets = lowest[sources[apart]], lowest[targets[apart]]
        np.minimum.at(lowest, np.maximum(sources, targets), np.minimum(sources, targets))
        while not np.array_equal(further := lowest[lowest], lowest):
            lowest = further
    return lowest


def _first_alike(values: Ints, other_values: Ints | int = 0) -> Nodes:
    """For each place, the first place with the same values."""
    keys = values.astype(np.int64) << 32 | other_values
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[which].astype(np.int32)
