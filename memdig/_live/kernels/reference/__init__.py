"""The hot loops in Python. Each file has a twin in ../speedups that must give the same answers."""

from .graphs import (
    costs_within,
    dominators,
    insert_links,
    shortest_paths,
    spread,
    sum_by_type,
    sum_leaves,
    where_in,
)
from .patterns import match_paths
from .siblings import group_children
from .steps import label_edges
from .walker import Walker

__all__ = [
    "Walker",
    "costs_within",
    "dominators",
    "group_children",
    "insert_links",
    "label_edges",
    "match_paths",
    "shortest_paths",
    "spread",
    "sum_by_type",
    "sum_leaves",
    "where_in",
]
