"""A finer record of a process than a report's tree, for telling what grew.

Each object counts at its shortest path, and like siblings are always folded, so a part has the same
name in every census whatever its size.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..graph.graph import Graph
from ..kernels.codes import BACKING, LEAF, Mask, Nodes, Sizes
from ..kernels.vectors import (
    NO_NODES,
    chunked,
    distinct,
    rows_in_pieces,
    rows_of,
    run_starts,
    sum_by,
    where,
)
from ..walk.leaves import leaf_sums
from .growth import ANY_ITEM, SMALLEST_TALLY, Tally
from .routes import Routes

_DEEPEST, _LINKS_SHOWN = 40, 3
# Libraries have very many small objects, whose insides would take long to name.
_SMALLEST_OPENED = 2048
# The user's small places are kept too, so that a list's first few items do not later count as new.
_MOST_SMALL_IN_LEVEL = 500
_TABLE = re.compile(r"(pandas|polars|pyarrow)\b.*\.(DataFrame|RecordBatch|Table)")


class _Groups(NamedTuple):
    """Like objects, by a key that is their parent's place and their folded step.

    `firsts` and `lasts` have the parent's turn in its level, above the id of a node or leaf.
    """

    keys: Sizes
    totals: Sizes
    counts: Sizes
    largest: Sizes
    firsts: Sizes
    lasts: Sizes


def take_census(graph: Graph) -> Tally:
    sizes = _subtree_bytes(graph)
    is_opened = sizes >= _SMALLEST_OPENED
    is_opened[graph.order[: graph.early_count]] = True
    nodes = graph.order[1:]
    nodes = nodes[is_opened[graph.parents[nodes]]]
    routes = Routes(graph, nodes)
    # The memory behind an array is the array's.
    nodes = nodes[routes.is_step[nodes] & (graph.last_costs(nodes) != BACKING)]
    children = _Lists(nodes, routes.parents[nodes], graph.count)
    nodes = graph.order[:0]
    if len(graph.walk.leaf_sizes):
        is_opened &= leaf_sums(graph.walk, graph.costs, graph.walk.leaf_sizes) > 0
        nodes = graph.order[is_opened[graph.order]]
    with_leaves = _Lists(nodes, routes.nearest_steps(nodes), graph.count if len(nodes) else 0)
    del nodes, is_opened

    root = Tally("", int(sizes[0]), 1, int(sizes[0]))
    level, members, places = [root], np.zeros(1, np.int32), np.zeros(1, np.int64)
    lineages = (facts.lineage for facts in graph.type_table.facts)
    is_table = np.array([any(map(_TABLE.fullmatch, names)) for names in lineages])
    for _ in range(_DEEPEST):
        found = list(_leaf_groups(graph, routes, *with_leaves.of(members), places))
        members, turns = children.of(members)
        if not len(members) and not found:
            break
        keys = places[turns] << 32 | chunked(routes.folded_steps, members)
        found.append(_grouped(keys, sizes[members], turns, members))
        groups = _merged(graph, found)
        level, numbers = _next_level(graph, level, groups, routes, is_table)
        places = numbers[groups.keys.searchsorted(keys)]
        members, places = members[places >= 0], places[places >= 0]
    return root


class _Lists:
    """For each node, a list of nodes."""

    def __init__(self, items: Nodes, owners: Nodes, count: int) -> None:
        self._items = items[owners.argsort(kind="stable")]
        self._offsets = np.zeros(count + 1, np.int32)
        np.cumsum(sum_by(owners, None, count), out=self._offsets[1:])

    def of(self, owners: Nodes) -> tuple[Nodes, Nodes]:
        """Their lists end to end, and beside each item its owner's place in `owners`."""
        if not len(self._items):
            return NO_NODES, NO_NODES
        at, lengths = rows_of(self._offsets, owners)
        return self._items[at], np.arange(len(owners), dtype=np.int32).repeat(lengths)


def _leaf_groups(
    graph: Graph, routes: Routes, parents: Nodes, turns: Nodes, places: Sizes
) -> Iterator[_Groups]:
    """The leaves of these nodes, a few at a time, since there may be tens of millions."""
    for edges, which in rows_in_pieces(graph.offsets, parents):
        is_leaf = graph.costs[edges] == LEAF
        if len(edges := edges[is_leaf]):
            which = which[is_leaf]
            keys = places[turns[which]] << 32 | routes.folded_edges(edges, parents[which])
            yield _grouped(keys, graph.leaf_bytes(edges), turns[which], edges + graph.count)


def _grouped(keys: Sizes, sizes: Sizes, turns: Nodes, ids: Nodes) -> _Groups:
    """They come in the order of their paths, so all share what the first and the last share."""
    unique = distinct(keys)
    groups = unique.searchsorted(keys).astype(np.int32)
    firsts, lasts = np.empty((2, len(unique)), np.int32)
    places = np.arange(len(keys), dtype=np.int32)
    lasts[groups], firsts[groups[::-1]] = places, places[::-1]
    totals, counts = (sum_by(groups, values, len(unique)) for values in (sizes, None))
    largest, is_large = np.zeros(len(unique), np.int64), sizes >= SMALLEST_TALLY
    np.maximum.at(largest, groups[is_large], sizes[is_large])
    ends = (turns[at].astype(np.int64) << 32 | ids[at] for at in (firsts, lasts))
    return _Groups(unique, totals, counts, largest, *ends)


def _merged(graph: Graph, pieces: list[_Groups]) -> _Groups:
    if len(pieces) == 1:
        return pieces[0]
    every = _Groups(*map(np.concatenate, zip(*pieces, strict=True)))
    by_first, by_last = (
        np.lexsort((graph.nearness(ends.astype(np.int32)), ends >> 32, every.keys))
        for ends in (every.firsts, every.lasts)
    )
    starts = run_starts(every.keys[by_first])
    return _Groups(
        keys=every.keys[by_first[starts]],
        totals=np.add.reduceat(every.totals[by_first], starts),
        counts=np.add.reduceat(every.counts[by_first], starts),
        largest=np.maximum.reduceat(every.largest[by_first], starts),
        firsts=every.firsts[by_first[starts]],
        lasts=every.lasts[by_last[np.r_[starts[1:], len(by_last)] - 1]],
    )


def _next_level(
    graph: Graph, above: list[Tally], groups: _Groups, routes: Routes, is_table: Mask
) -> tuple[list[Tally], Sizes]:
    """The places that are kept, and each group's number among them, or -1.

    `is_table` is by type.
    """
    firsts, lasts = groups.firsts.astype(np.int32), groups.lasts.astype(np.int32)
    is_leaf, nodes = firsts >= graph.count, firsts.copy()
    nodes[is_leaf] = graph.sources(firsts[is_leaf] - graph.count)
    is_kept = groups.totals >= SMALLEST_TALLY
    is_kept[where(~is_kept & ~graph.is_late(nodes))[:_MOST_SMALL_IN_LEVEL]] = True
    kept, texts = where(is_kept), routes.step_texts
    level: list[Tally] = []
    numbers = np.full(len(firsts), -1, np.int64)
    are_tables = is_table[graph.types[graph.nodes_for(firsts)]]
    columns = groups.keys, groups.totals, groups.counts, groups.largest, are_tables
    paths = routes.paths(firsts[kept], lasts[kept])
    for group, path, key, *figures in zip(
        kept.tolist(), paths, *(column[kept].tolist() for column in columns), strict=True
    ):
        step, place = texts[key & 0xFFFFFFFF], Tally(path, *figures)
        above[key >> 32].children[step] = place
        # Only the first few links of a linked list get places.
        if step == ANY_ITEM or not place.path.endswith(step * _LINKS_SHOWN):
            numbers[group] = len(level)
            level.append(place)
    return level, numbers


def _subtree_bytes(graph: Graph) -> Sizes:
    """Each node's bytes, with those of all whose shortest paths lead through it."""
    sums, above = graph.sizes[graph.order], graph.ranks[graph.parents[graph.order]]
    above[0] = -1
    # After each round, a sum reaches twice as far down, and `above` twice as far up.
    rising = np.arange(1, len(sums), dtype=np.int32)
    while len(rising):
        sums += sum_by(above[rising], sums[rising], len(sums))
        above[rising] = above[above[rising]]
        rising = rising[above[rising] >= 0]
    sizes = np.zeros(graph.count, np.int64)
    sizes[graph.order] = sums
    return sizes
