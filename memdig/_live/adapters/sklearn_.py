"""scikit-learn's Cython classes. Estimators themselves are plain Python objects."""

from typing import Any

import numpy as np

from ..._runtime import ndarrays
from ..._runtime.cpython import classes
from ..._runtime.cpython.references import named_references
from .batch import Batch, Batched, Ints, Rows
from .contents import Contents


def _state(obj: object) -> Any:
    """The native class's own state: views of its memory, not copies."""
    return classes.lookup(classes.native_base(type(obj)), "__getstate__")(obj)


def _trees(batch: Batch) -> None:
    cls = type(batch.objects[0])
    get_state = classes.lookup(native := classes.native_base(cls), "__getstate__")
    states = list(map(get_state, batch.objects))
    capacities = np.array(list(map(classes.lookup(native, "capacity").__get__, batch.objects)))
    for step, key in ((".value", "values"), ("<nodes>", "nodes")):
        _per_node(batch.part(step, "numpy.ndarray"), [state[key] for state in states], capacities)
    if cls is not native:
        for at, tree in enumerate(batch.objects):
            for step, child in named_references(tree):
                batch.children(step, [child], [at])


def _per_node(batch: Batch, views: list[ndarrays.Array], capacities: Ints) -> None:
    """Each view shows the nodes in use, of a buffer that has room for `capacity` of them."""
    nbytes = np.array([view.nbytes for view in views], np.int64)
    counts = np.array(list(map(len, views))).clip(min=1)
    addresses = ndarrays.data_addresses(np.array(list(map(id, views)), np.int64))
    batch.buffers(addresses, nbytes // counts * capacities, "heap")
    if batch.wants_rows:
        dtype = views[0].dtype
        batch.rows = Rows(
            shapes=[view.shape for view in views],
            dtypes=["tree node" if dtype.names else str(dtype)] * len(views),
            nbytes=nbytes,
            is_view=[False] * len(views),
            details=lambda at: Contents(type="numpy.ndarray", read=lambda: views[at]),
        )


def _neighbour_tree(tree: object) -> Contents:
    state = _state(tree)
    children = {f".get_arrays()[{at}]": array for at, array in enumerate(state[:4])}
    return Contents(children={**children, ".sample_weight": state[-1]})


def _metric(metric: object) -> Contents:
    arrays = [part for part in _state(metric) or () if classes.is_a(part, np.ndarray)]
    return Contents(buffers=[(*ndarrays.byte_range(array), "heap") for array in arrays])


ADAPTERS = {
    # Before scikit-learn 1.3, these had one precision.
    "sklearn.metrics._dist_metrics.DistanceMetric": _metric,
    "sklearn.neighbors._ball_tree.BinaryTree": _neighbour_tree,
    "sklearn.neighbors._kd_tree.BinaryTree": _neighbour_tree,
    "sklearn.metrics._dist_metrics.DistanceMetric32": _metric,
    "sklearn.metrics._dist_metrics.DistanceMetric64": _metric,
    "sklearn.neighbors._ball_tree.BinaryTree32": _neighbour_tree,
    "sklearn.neighbors._ball_tree.BinaryTree64": _neighbour_tree,
    "sklearn.neighbors._kd_tree.BinaryTree32": _neighbour_tree,
    "sklearn.neighbors._kd_tree.BinaryTree64": _neighbour_tree,
    "sklearn.tree._tree.Tree": Batched(_trees),
}
