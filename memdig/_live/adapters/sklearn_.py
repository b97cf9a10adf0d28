"""scikit-learn's Cython classes. Estimators themselves are plain Python objects."""

from typing import Any

import numpy as np

from ..._introspect import classes, ndarrays
from .contents import Contents


def _state(obj: object) -> Any:
    """The native class's own state: views of its memory, not copies."""
    return classes.lookup(classes.native_base(type(obj)), "__getstate__")(obj)


def _tree(tree: Any) -> Contents:
    state = _state(tree)
    return Contents(
        children={
            ".value": _per_node(state["values"], tree.capacity),
            "<nodes>": _per_node(state["nodes"], tree.capacity),
        }
    )


def _per_node(view: ndarrays.Array, capacity: int) -> Contents:
    address, size = ndarrays.byte_range(view)
    return Contents(
        buffers=[(address, size // max(len(view), 1) * capacity, "heap")],
        type="numpy.ndarray",
        shape=view.shape,
        dtype="tree node" if view.dtype.names else str(view.dtype),
        nbytes=view.nbytes,
        read=lambda: view,
    )


def _neighbour_tree(tree: object) -> Contents:
    state = _state(tree)
    children = {f".get_arrays()[{at}]": array for at, array in enumerate(state[:4])}
    return Contents(children={**children, ".sample_weight": state[-1]})


def _metric(metric: object) -> Contents:
    arrays = [part for part in _state(metric) if classes.is_a(part, np.ndarray)]
    return Contents(buffers=[(*ndarrays.byte_range(array), "heap") for array in arrays])


ADAPTERS = {
    "sklearn.metrics._dist_metrics.DistanceMetric32": _metric,
    "sklearn.metrics._dist_metrics.DistanceMetric64": _metric,
    "sklearn.neighbors._ball_tree.BinaryTree32": _neighbour_tree,
    "sklearn.neighbors._ball_tree.BinaryTree64": _neighbour_tree,
    "sklearn.neighbors._kd_tree.BinaryTree32": _neighbour_tree,
    "sklearn.neighbors._kd_tree.BinaryTree64": _neighbour_tree,
    "sklearn.tree._tree.Tree": _tree,
}
