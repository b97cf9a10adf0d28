"""The hot loops in Python. Each file has a twin in ../speedups that must give the same answers."""

from .graphs import dominators, shortest_paths, sum_by_type, sum_leaves
from .patterns import match_paths
from .siblings import group_children
from .steps import label_edges
from .walker import Walker

__all__ = [
    "Walker",
    "dominators",
    "group_children",
    "label_edges",
    "match_paths",
    "shortest_paths",
    "sum_by_type",
    "sum_leaves",
]
