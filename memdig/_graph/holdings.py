"""Decides which nodes get a row, and shares the bytes of array data out among them."""

import numpy as np

from .._introspect import ndarrays
from .._records import KINDS
from .buffers import BYTES_LIKE, data_length
from .codes import BACKING, Mask, Nodes, Sizes
from .graph import Graph
from .vectors import (
    chunked,
    distinct,
    positions_in,
    rows_of,
    run_lengths,
    run_starts,
    sum_by,
    where,
)

UNKNOWN = -1


class Holdings:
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
        self.is_tabulated: Mask = np.zeros(len(self.nodes), bool)
        self.is_view: Mask = ~self._owns_data[self.nodes]
        self.nbytes: Sizes = np.zeros(len(self.nodes), np.int64)
        self._measure_rows()
        self.holders, self.stores, self.store_bytes = self._pair_up()
        self.first_pairs = run_starts(self.stores)
        self.shares = self._share_out()
        self.held: Sizes = sum_by(self.holders, self.shares, len(self.nodes))
        self.kinds = self._kinds()

    def _row_nodes(self) -> Nodes:
        """Every array but those that are only the memory behind another."""
        graph = self._graph
        is_array = np.zeros(graph.count, bool)
        is_array[graph.walk.ndarrays] = True
        is_array[list(graph.walk.survey.tabulated)] = True
        nodes: Nodes = graph.order[chunked(is_array.take, graph.order)]
        hidden = np.zeros(len(nodes), bool)
        at, above = np.arange(len(nodes)), nodes
        while len(at := at[(behind := graph.is_backing(above))]):
            above = graph.parents[above[behind]]
            hidden[at[is_array[above]]] = True
            at, above = at[~is_array[above]], above[~is_array[above]]
        return nodes[~hidden]

    def _measure_rows(self) -> None:
        survey = self._graph.walk.survey
        if survey.tabulated:
            self.is_tabulated = np.isin(self.nodes, list(survey.tabulated))
            described = [survey.tabulated[node] for node in self.nodes[self.is_tabulated].tolist()]
            self.is_view[self.is_tabulated] = [contents.is_view for contents in described]
            self.nbytes[self.is_tabulated] = [
                UNKNOWN if contents.nbytes is None else contents.nbytes for contents in described
            ]
        self.ndarrays = survey.pick(self.nodes[~self.is_tabulated])
        self.nbytes[~self.is_tabulated] = np.fromiter(
            map(ndarrays.nbytes_of, self.ndarrays), np.int64, len(self.ndarrays)
        )

    def _pair_up(self) -> tuple[Nodes, Nodes, Sizes]:
        graph, count = self._graph, len(self.nodes)
        rows, nodes = np.arange(count), self.nodes
        pairs = nodes.astype(np.int64) * count + rows
        while True:
            edges, degrees = rows_of(graph.offsets, nodes)
            backs = graph.costs[edges] == BACKING
            if not backs.any():
                break
            found = (
                graph.targets[edges[backs]].astype(np.int64) * count + rows.repeat(degrees)[backs]
            )
            pairs.sort()
            found = distinct(found)
            found = found[positions_in(pairs, found) < 0]
            pairs = np.concatenate([pairs, found])
            nodes, rows = np.divmod(found, count)
        pairs.sort()
        stores, holders = (part.astype(np.int32) for part in np.divmod(pairs, max(count, 1)))
        sizes = self._data_bytes(stores)
        return holders[sizes > 0], stores[sizes > 0], sizes[sizes > 0]

    def _data_bytes(self, nodes: Nodes) -> Sizes:
        graph, survey = self._graph, self._graph.walk.survey
        sizes = np.where(nodes >= graph.walk.first_buffer, graph.sizes[nodes], 0)
        owners = where(self._owns_data[nodes])
        # Rows are in the order of their ranks, and most owners are rows.
        rows = positions_in(graph.ranks[self.nodes], graph.ranks[nodes[owners]])
        sizes[owners] = self.nbytes[rows]
        if len(hidden := owners[(rows < 0) | self.is_tabulated[rows]]):
            sizes[hidden] = list(map(ndarrays.nbytes_of, survey.pick(nodes[hidden])))
        for number in graph.planner.numbers_of(*BYTES_LIKE):
            at = where(graph.types[nodes] == number)
            sizes[at] = list(map(data_length, survey.pick(nodes[at])))
        return sizes

    def _share_out(self) -> Sizes:
        """A store goes to the row that is all of it, or else to its rows in proportion to size."""
        sizes, firsts = self.store_bytes, self.first_pairs
        if len(firsts) == len(sizes):
            return sizes
        counts = run_lengths(firsts, len(sizes))
        nbytes = self.nbytes[self.holders]
        is_whole = (nbytes == sizes) * (2 - self.is_view[self.holders])
        claims = np.where(self.nodes[self.holders] == self.stores, 3, is_whole)
        best = np.maximum.reduceat(claims, firsts).repeat(counts)
        # The strongest claim leads; ties go to the row with the shortest path.
        places = np.where(claims == best, np.arange(len(sizes)), len(sizes))
        leaders = np.minimum.reduceat(places, firsts)
        weights = np.where(best > 0, 0.0, np.clip(nbytes, 1, sizes))
        totals = np.maximum(np.add.reduceat(weights, firsts), 1).repeat(counts)
        shares: Sizes = (sizes * weights / totals).astype(np.int64)
        shares[leaders] += sizes[firsts] - np.add.reduceat(shares, firsts)
        return shares

    def _kinds(self) -> Nodes:
        """Where each row's largest store lives, as a place in KINDS."""
        walk = self._graph.walk
        kinds = np.zeros(len(self.nodes), np.int32)
        if any(buffer.kind != "heap" for buffer in walk.buffers):
            for pair in self.store_bytes.argsort(kind="stable").tolist():
                kinds[self.holders[pair]] = KINDS.index(walk.kind(int(self.stores[pair])))
        return kinds
