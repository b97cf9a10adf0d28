"""Labels the edges that are named by their position alone, which most are."""

from typing import Any

import numpy as np

from ..codes import EMPTY, FREE, Costs, Mask, Nodes
from ..vectors import distinct, positions_in, rows_of, where

SMALLEST_FOLD = 5

# A type's style is the label of all its edges, or one of these.
UNKNOWN, BY_TABLE, AS_DICT, AS_SPLIT_DICT, UNSTUDIED = -1, -2, -3, -4, -5
# The columns of `styles`. BY_TABLE is for instances with LENGTH edges, whose labels are in `table`
# from START on. AS_KEY is the label of the step to a dict's value, when the key has this type.
STYLE, LENGTH, START, AS_KEY = range(4)
# These mirror labels.py.
_KEY, _OTHER_ITEM, _NO_POSITION = 3, 11, -1
_RECORD_EDGES = 256


def label_edges(
    edges: Nodes,
    sources: Nodes,
    offsets: Nodes,
    targets: Nodes,
    costs: Costs,
    types: Nodes,
    linked: Nodes,
    link_labels: Nodes,
    link_positions: Nodes,
    styles: Nodes,
    table: Nodes,
    is_known_key: Mask,
) -> tuple[Any, Any, Any, Any]:
    """Each edge's label and position, and whether its source has enough edges to fold.

    A label that needs a look at the object is UNKNOWN, AS_SPLIT_DICT or UNSTUDIED. The last result
    has the places of the steps out of small dicts whose keys are not yet known.
    """
    starts, stops = offsets.take(sources), offsets[1:].take(sources)
    style = styles.take(types.take(sources), axis=0)
    labels, positions = style[:, STYLE].copy(), edges - starts
    links = positions_in(linked, edges)
    link_counts = linked.searchsorted(stops) - linked.searchsorted(starts)
    degrees = stops - starts - link_counts
    is_many = np.where(links < 0, degrees, link_counts + degrees) >= np.where(
        (labels == AS_DICT) & (links < 0), 2 * SMALLEST_FOLD, SMALLEST_FOLD
    )
    is_free = costs.take(edges) == FREE
    labels[is_free | (links >= 0)] = EMPTY

    at = where(labels == BY_TABLE)
    labels[at] = UNKNOWN
    instances = distinct(sources[at])
    theirs, counts = rows_of(offsets, instances)
    with_dicts = instances.repeat(counts)[costs.take(theirs) == FREE]
    at = at[(degrees[at] == style[at, LENGTH]) & (positions_in(with_dicts, sources[at]) < 0)]
    labels[at], positions[at] = table.take(style[at, START] + positions[at]), _NO_POSITION

    at = where(labels == AS_DICT)
    to_key = (positions[at] & 1).astype(bool) | (positions[at] + 1 >= degrees[at])
    keys = targets.take(edges[at] + ~to_key)
    labels[at] = np.where(to_key, _KEY, styles[types.take(keys), AS_KEY])
    is_other = labels[at] == _OTHER_ITEM
    positions[at] = np.where(to_key, positions[at] >> 1, np.where(is_other, edges[at], keys))
    new_keys = at[~to_key & ~is_other & (degrees[at] <= _RECORD_EDGES) & ~is_known_key.take(keys)]

    at = where(links >= 0)
    labels[at], positions[at] = link_labels.take(links[at]), link_positions.take(links[at])
    labels[is_free], positions[is_free] = EMPTY, _NO_POSITION
    return labels, positions, is_many, new_keys
