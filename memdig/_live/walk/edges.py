"""Joins the walker's edges and the links that Python code added into one list.

A set's own order follows hashes and addresses, so its members are sorted, or paths would differ
from run to run.
"""

import zlib
from typing import Any

import numpy as np

from ..._runtime import ndarrays
from ..._runtime.cpython.references import literal
from .. import kernels
from ..kernels.codes import ARRAY, DESCRIBED, FREE, LEAF, LeafSizes, Nodes
from ..kernels.vectors import (
    NO_NODES,
    as_nodes,
    distinct,
    mix,
    rows_of,
    run_lengths,
    spans,
)
from .leaves import leaf_objects
from .result import Edges, Walk
from .state import Links

_DEPTH = 6
# Less deep in a snapshot, where the members of thousands of sets soon lead to every object.
_DEPTH_IN_PROGRAM = 2
_MOST_VALUES_READ = 50_000
_LONGEST_VALUE = 500


def joined_edges(
    offsets: Nodes, targets: Nodes, links: Links, leaf_sizes: LeafSizes, count: int
) -> Edges:
    """`count` is the number of nodes, with the buffers that only links lead to."""
    linked = labels = positions = order = NO_NODES
    if links.sources:
        sources = as_nodes(links.sources)
        order = sources.argsort(kind="stable").astype(np.int32)
        labels, positions = as_nodes(links.labels)[order], as_nodes(links.positions)[order]
        sources, places = sources[order], np.arange(len(order), dtype=np.int32)
        offsets = np.append(offsets, np.full(count + 1 - len(offsets), len(targets), np.int32))
        linked = offsets[1:].take(sources) + places
        offsets[sources[0] + 1 :] += (places + 1).repeat(run_lengths(sources, count))
    found = kernels.active.insert_links(targets, linked, as_nodes(links.targets)[order], leaf_sizes)
    targets, costs = as_nodes(found[0]), np.frombuffer(found[1], np.uint8)
    costs[linked] = np.frombuffer(links.costs, np.uint8)[order]
    return Edges(
        offsets=offsets,
        targets=targets,
        costs=costs,
        linked=linked,
        link_labels=labels,
        link_positions=positions,
    )


def free_instance_dicts(edges: Edges, owners: Nodes, dicts: Nodes) -> None:
    """`obj.x` is one step, whether or not there is a dict on the way."""
    if len(owners):
        theirs, degrees = rows_of(edges.offsets, owners)
        edges.costs[theirs[edges.targets[theirs] == dicts.repeat(degrees)]] = FREE


def sort_members(walk: Walk) -> None:
    type_table = walk.type_table
    numbers = [
        n for n in type_table.numbers_of(set, frozenset) if not type_table.facts[n].mode & DESCRIBED
    ]
    if not numbers:
        return
    sets = walk.nodes_of_types(numbers)
    degrees = member_counts(walk, sets)
    edges = spans(walk.edges.own_stops(sets) - degrees, degrees)
    if not len(edges) or degrees.max() < 2:
        return
    members = walk.edges.targets[edges]
    names = np.array([_checksum(facts.name) for facts in walk.type_table.facts], np.uint64)
    depth = _DEPTH_IN_PROGRAM if walk.scope.is_whole_program else _DEPTH
    prints = _fingerprints(walk, names, edges, depth)
    walk.edges.targets[edges] = members[
        np.lexsort((prints, np.arange(len(degrees)).repeat(degrees)))
    ]


def member_counts(walk: Walk, sets: Nodes) -> Nodes:
    """How many of each set's edges lead to members. A subclass's attributes come before them."""
    lengths = [
        (set if issubclass(type(each), set) else frozenset).__len__(each)
        for each in walk.pick(sets)
    ]
    degrees: Nodes = walk.edges.own_stops(sets) - walk.edges.offsets[sets]
    return degrees.clip(max=np.array(lengths, np.int32))


def _fingerprints(walk: Walk, names: Any, edges: Nodes, depth: int) -> Any:
    """Hashes of what the edges lead to, some levels down. Members that tie are alike that far."""
    targets, is_leaf = walk.edges.targets, walk.edges.costs[edges] == LEAF
    unique, leaves = distinct(targets[edges[~is_leaf]]), edges[is_leaf]
    nodes = np.append(unique, targets[leaves])
    onward, degrees = rows_of(walk.edges.offsets, nodes)
    ends, sizes = degrees.cumsum(), walk.sizes[nodes]

    def summed(of_onward: Any) -> Any:
        sums = np.zeros(len(onward) + 1, of_onward.dtype)
        of_onward.cumsum(out=sums[1:])
        return sums[ends] - sums[ends - degrees]

    if len(walk.leaf_sizes):
        sizes += walk.leaf_sizes[nodes] - summed(walk.leaf_sizes[targets[onward]].astype(np.int64))
    prints = mix(names[walk.types[nodes]], sizes)
    if len(nodes) <= _MOST_VALUES_READ and not walk.scope.is_whole_program:
        values = [_value(walk, node) for node in unique.tolist()]
        values += map(_plain_value, leaf_objects(walk, leaves))
        prints = mix(prints, np.array(values, np.uint64))
    if depth and len(onward):
        prints = mix(prints, summed(_fingerprints(walk, names, onward, depth - 1)))
    places = unique.searchsorted(targets[edges])
    places[is_leaf] = np.arange(len(unique), len(nodes))
    return prints[places]


def _value(walk: Walk, node: int) -> int:
    if node >= len(walk.objects):
        return 0
    obj = walk.objects[node]
    if walk.type_table.facts[walk.types[node]].mode & ARRAY:
        return _checksum(f"{ndarrays.shape_of(obj)}{ndarrays.dtype_of(obj).str}")
    return _plain_value(obj)


def _plain_value(obj: Any) -> int:
    cls = type(obj)
    if cls is str or cls is bytes:
        return _checksum(repr(obj[:_LONGEST_VALUE]))
    return 0 if cls is tuple else _checksum(literal(obj) or "")


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="backslashreplace"))
