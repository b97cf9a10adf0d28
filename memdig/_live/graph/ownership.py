"""Decides which nodes get a row, and shares the bytes of array data out among them."""

import numpy as np

from ..._runtime import ndarrays
from ..kernels.codes import BACKING, Mask, Nodes, Sizes
from ..kernels.vectors import (
    NO_NODES,
    as_nodes,
    as_sizes,
    distinct,
    positions_in,
    rows_of,
    run_lengths,
    run_starts,
    sum_by,
    where,
)
from ..walk.buffers import BYTES_LIKE, data_length
from ..walk.result import UNKNOWN, ArrayForms
from .graph import Graph

__all__ = ["UNKNOWN", "Ownership"]

_LOW_HALF = 0xFFFFFFFF


class Ownership:
    """Columns with an entry for each row, in the order of the rows' paths.

    A store is a node with data in it: an owning array, a buffer, or the bytes behind an array. The
    pairs `holders[i]`, `stores[i]` say which rows keep which stores alive, sorted by store.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        walk = graph.walk
        self._owns_data = np.zeros(graph.count, bool)
        self._owns_data[walk.ndarrays] = walk.owns_data
        self.nodes = self._row_nodes()
        self.is_described: Mask = np.zeros(len(self.nodes), bool)
        # Where each described row is in the columns of the walk's `described_rows`.
        self.described_places = NO_NODES
        self.is_view: Mask = ~self._owns_data[self.nodes]
        self.nbytes: Sizes = np.zeros(len(self.nodes), np.int64)
        self._measure_rows()
        self.holders, self.stores, self.store_bytes = self._pair_up()
        self.first_pairs = run_starts(self.stores)
        self.held: Sizes = sum_by(self.holders, self._share_out(), len(self.nodes))
        self.kinds = self._kinds()

    def logical_bytes(self) -> int:
        """Broadcast views can add up to more than 64 bits hold."""
        known = np.maximum(self.nbytes, 0)
        return (int((known >> 32).sum()) << 32) + int((known & _LOW_HALF).sum())

    def _row_nodes(self) -> Nodes:
        """Every array but those that are only the memory behind another."""
        graph = self._graph
        arrays = np.concatenate([graph.walk.ndarrays, as_nodes(graph.walk.described_rows.nodes)])
        is_array = np.zeros(graph.count, bool)
        is_array[arrays] = True
        nodes = graph.in_order(arrays)
        hidden = np.zeros(len(nodes), bool)
        at, above = np.arange(len(nodes)), nodes
        while len(at := at[(behind := graph.is_backing(above))]):
            above = graph.parents[above[behind]]
            hidden[at[is_array[above]]] = True
            at, above = at[~is_array[above]], above[~is_array[above]]
        return nodes[~hidden]

    def _measure_rows(self) -> None:
        walk = self._graph.walk
        if described := walk.described_rows:
            places = np.full(self._graph.count, -1, np.int32)
            places[as_nodes(described.nodes)] = np.arange(len(described))
            self.is_described = places[self.nodes] >= 0
            places = self.described_places = places[self.nodes[self.is_described]]
            self.is_view[self.is_described] = np.frombuffer(described.is_view, bool)[places]
            self.nbytes[self.is_described] = as_sizes(described.nbytes)[places]
        self.forms = ArrayForms(walk, self.nodes[~self.is_described])
        self.nbytes[~self.is_described] = self.forms.nbytes

    def _pair_up(self) -> tuple[Nodes, Nodes, Sizes]:
        """Follow the backing edges from every row. A pair is a node and a row in one number."""
        graph = self._graph
        pairs = found = np.sort(self.nodes.astype(np.int64) << 32 | np.arange(len(self.nodes)))
        if not len(pairs):
            return NO_NODES, NO_NODES, pairs
        is_backed = np.zeros(graph.count, bool)
        is_backed[graph.sources(where(graph.costs == BACKING))] = True
        while len(found := found[is_backed.take(found >> 32)]):
            edges, degrees = rows_of(graph.offsets, found >> 32)
            backs = graph.costs.take(edges) == BACKING
            rows = (found & _LOW_HALF).repeat(degrees)[backs]
            found = distinct(graph.targets.take(edges[backs]).astype(np.int64) << 32 | rows)
            found = found[positions_in(pairs, found) < 0]
            pairs = np.concatenate([pairs, found])
            pairs.sort()
        stores, holders = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
        sizes = self._data_bytes(stores)
        has_data = sizes > 0
        return holders[has_data], stores[has_data], sizes[has_data]

    def _data_bytes(self, nodes: Nodes) -> Sizes:
        graph, walk = self._graph, self._graph.walk
        sizes = np.where(nodes >= graph.walk.first_buffer, graph.sizes[nodes], 0)
        owners = where(self._owns_data[nodes])
        if len(owners):
            row_of = np.full(graph.count, -1, np.int32)
            row_of[self.nodes[~self.is_described]] = where(~self.is_described)
            sizes[owners] = self.nbytes[rows := row_of[nodes[owners]]]
            hidden = owners[rows < 0]
            sizes[hidden] = list(map(ndarrays.nbytes_of, walk.pick(nodes[hidden])))
        for number in graph.type_table.numbers_of(*BYTES_LIKE):
            at = where(graph.types[nodes] == number)
            sizes[at] = list(map(data_length, walk.pick(nodes[at])))
        # Another thread may have grown an array since the walk.
        return np.minimum(sizes, walk.sizes[nodes], out=sizes)

    def _share_out(self) -> Sizes:
        """A store goes to the row that is all of it, or else to its rows in proportion to size."""
        sizes, firsts = self.store_bytes, self.first_pairs
        if len(firsts) == len(sizes):
            return sizes
        counts = run_lengths(firsts, len(sizes))
        is_itself = self.nodes.take(self.holders) == self.stores
        shares: Sizes = sizes * is_itself
        if not (is_owned := np.logical_or.reduceat(is_itself, firsts)).all():
            pairs = ~is_owned.repeat(counts)
            shares[pairs] = self._divide(self.holders[pairs], sizes[pairs], counts[~is_owned])
        return shares

    def _divide(self, holders: Nodes, sizes: Sizes, counts: Nodes) -> Sizes:
        """For stores that are no rows themselves, with this many holders each."""
        firsts, nbytes = counts.cumsum() - counts, self.nbytes[holders]
        claims = (nbytes == sizes) * (2 - self.is_view[holders])
        best = np.maximum.reduceat(claims, firsts).repeat(counts)
        # The store goes to a row as large as it, an owner before a view, and then to the nearest.
        places = np.where(claims == best, np.arange(len(sizes)), len(sizes))
        leaders = np.minimum.reduceat(places, firsts)
        weights = np.where(best > 0, 0.0, np.clip(nbytes, 1, sizes))
        # What only a library's internals hold, such as a view saved for backward, adds nothing.
        is_late = self._graph.is_late(self.nodes[holders])
        weights[is_late & ~np.logical_and.reduceat(is_late, firsts).repeat(counts)] = 0
        totals = np.maximum(np.add.reduceat(weights, firsts), 1).repeat(counts)
        shares: Sizes = (sizes * weights / totals).astype(np.int64)
        shares[leaders] += sizes[firsts] - np.add.reduceat(shares, firsts)
        return shares

    def _kinds(self) -> Nodes:
        """Where each row's largest store lives, as a place in KINDS."""
        walk = self._graph.walk
        kinds = np.zeros(len(self.nodes), np.int32)
        if walk.buffers.kinds.any():
            pairs = self.store_bytes.argsort(kind="stable")  # so that the largest is written last
            places = self.stores[pairs] - walk.first_buffer
            found = np.where(places >= 0, walk.buffers.kinds.take(places, mode="clip"), 0)
            kinds[self.holders[pairs]] = found
        return kinds
