"""Works out which step of a path an edge is, for many edges at once.

Most edges are named by their position: the third of a list, or of an instance that has all of its
class's attributes. Only the rest need a second look at the object.
"""

import zlib
from typing import Any

import numpy as np

from ..._runtime.cpython import references
from .. import kernels
from ..kernels.codes import FREE, Mask, Nodes
from ..kernels.reference.steps import AS_SPLIT_DICT, SMALLEST_FOLD, UNKNOWN, UNSTUDIED
from ..kernels.vectors import Memo, as_nodes, where
from ..walk.edges import member_counts
from ..walk.labels import INDEX, INT_ITEM, KEY, MEMBER, OTHER_ITEM, STR_ITEM, pack
from .edge_steps import EqualKeys, SecondLook, Styles, as_attributes, in_split_dicts, item_edges
from .graph import Graph

__all__ = ["SMALLEST_FOLD", "Steps", "pack"]

_LONGEST_STEP = 1000


class Steps:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._labels = graph, graph.walk.labels
        self._styles, self._equal_keys = Styles(graph.walk), EqualKeys(graph)
        self._second_look = SecondLook(graph, self._styles)
        # Whether each label that `label` has given is one that like siblings share.
        self.folding_labels: Mask = np.zeros(0, bool)

    def label(self, edges: Nodes, sources: Nodes) -> tuple[Nodes, Nodes, Mask]:
        """Each edge's label and position, and whether it has enough like siblings to fold."""
        graph = self._graph
        edges, sources = (np.ascontiguousarray(each, np.int32) for each in (edges, sources))
        labels, positions, is_many, new_keys = self._by_position(edges, sources)
        if (lowest := labels.min(initial=0)) == UNSTUDIED:
            types = graph.types.take(sources[labels == UNSTUDIED])
            self._styles.study(np.bincount(types).nonzero()[0].tolist())
            labels, positions, is_many, new_keys = self._by_position(edges, sources)
            lowest = labels.min()
        if len(new_keys) and len(graph.targets) >= SMALLEST_FOLD:
            positions[new_keys] = self._equal_keys.merged(positions[new_keys])
        if self._styles.has_mixed:
            self._mark_non_items(edges, sources, labels, positions)
            lowest = UNKNOWN
        if len(graph.walk.instances_with_dicts):
            in_dicts = (labels == KEY) | ((labels >= STR_ITEM) & (labels <= OTHER_ITEM))
            if len(at := where(in_dicts)):
                labels[at], positions[at] = as_attributes(
                    graph, sources[at], labels[at], positions[at], self.whole_text
                )
        if lowest < 0 and len(at := where(labels == AS_SPLIT_DICT)):
            labels[at], positions[at] = in_split_dicts(graph, sources[at], positions[at])
        if lowest < 0 and len(at := where(labels == UNKNOWN)):
            labels[at], positions[at] = self._second_look.label(edges[at], sources[at])
        if new := self._labels.all[len(self.folding_labels) :]:
            self.folding_labels = np.append(self.folding_labels, [label.folds for label in new])
        is_many &= self.folding_labels.take(labels)
        return labels, positions, is_many

    def for_leaves(self) -> tuple[Any, ...] | None:
        """What `group_children` needs to take leaves in, if there are any."""
        graph = self._graph

        def label(edges: bytes, sources: bytes) -> tuple[Nodes, Nodes, Mask]:
            return self.label(as_nodes(edges), as_nodes(sources))

        arrays = graph.offsets, graph.targets, graph.costs, graph.parent_edges
        return (*arrays, label) if len(graph.walk.leaf_sizes) else None

    def _by_position(self, edges: Nodes, sources: Nodes) -> tuple[Nodes, Nodes, Mask, Nodes]:
        graph, links = self._graph, self._graph.walk.edges
        labels, positions, is_many, new_keys = kernels.active.label_edges(
            edges,
            sources,
            graph.offsets,
            graph.targets,
            graph.costs,
            graph.types,
            links.linked,
            links.link_labels,
            links.link_positions,
            self._styles.columns,
            as_nodes(self._styles.table),
            self._equal_keys.is_known,
        )
        return (
            as_nodes(labels),
            as_nodes(positions),
            np.frombuffer(is_many, bool),
            as_nodes(new_keys),
        )

    def _mark_non_items(
        self, edges: Nodes, sources: Nodes, labels: Nodes, positions: Nodes
    ) -> None:
        """A set's other edges come before its members, and any other container's after."""
        graph = self._graph
        at = where(self._styles.is_mixed.take(graph.types.take(sources)))
        stops = graph.walk.edges.own_stops(sources[at])
        is_walked = (edges[at] < stops) & (graph.costs.take(edges[at]) != FREE)
        at, stops = at[is_walked], stops[is_walked]
        is_set = labels[at] == MEMBER
        in_sets, at = at[is_set], at[~is_set]
        first_members = stops[is_set] - member_counts(graph.walk, sources[in_sets])
        positions[in_sets] = edges[in_sets] - first_members
        labels[in_sets[positions[in_sets] < 0]] = UNKNOWN
        counts = Memo[int, int](lambda node: item_edges(graph.objects[node]))
        items = np.fromiter(map(counts.__getitem__, sources[at].tolist()), np.int32)
        labels[at[edges[at] - graph.offsets.take(sources[at]) >= items]] = UNKNOWN

    def text(self, packed: int) -> str:
        """The step as a report shows it. A huge key would be repeated in every path under it."""
        step = self.whole_text(packed)
        if len(step) <= _LONGEST_STEP or not step.startswith("["):
            return step
        checksum = zlib.crc32(step.encode(errors="backslashreplace"))
        return f"[<key of {len(step) - 2} characters {checksum:08x}>]"

    def whole_text(self, packed: int) -> str:
        graph, label, position = self._graph, packed >> 32, (packed & 0xFFFFFFFF) - 1
        if label == INDEX:
            return f"[{position}]"
        if label in (STR_ITEM, INT_ITEM):
            return f"[{references.literal(graph.objects[position])}]"
        if label == OTHER_ITEM:
            first = graph.offsets[graph.offsets.searchsorted(np.int32(position), "right") - 1]
            key = graph.objects[graph.targets[position + 1]]
            return references.item_step(key, (position - int(first)) // 2)
        return self._labels.all[label].text(position)

    def starred(self, packed: int) -> str:
        if packed >> 32 == OTHER_ITEM and self.whole_text(packed).startswith("<"):
            return "<value *>"
        return self._labels.all[packed >> 32].starred()
