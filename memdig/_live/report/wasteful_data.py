"""Finds arrays whose values could be stored in less memory."""

from collections.abc import Iterator

from ..._introspect.ndarrays import Array
from ..._model.records import KINDS, Stats
from ..._values import data_advice
from ..graph.graph import Graph
from ..graph.names import Names
from ..graph.ownership import Ownership
from ..kernels.codes import Mask
from ..kernels.vectors import distinct, run_lengths
from .advice import SMALLEST_PART, Advice, library_of, needed_by_others

_HOW_TO_CAST = {
    "numpy": "`.astype('{}')`",
    "torch": "`.to(torch.{})`",
    "pandas": "`.astype('{}')`",
    "pyarrow": "`.cast('{}')`",
}


def replaceable_rows(graph: Graph, ownership: Ownership) -> Mask:
    """The rows whose memory would be freed if they were replaced."""
    replaceable = (ownership.nbytes >= SMALLEST_PART) & (ownership.held >= ownership.nbytes)
    replaceable &= ownership.kinds == KINDS.index("heap")
    replaceable[ownership.holders[needed_by_others(graph, ownership)[ownership.stores]]] = False
    counts = run_lengths(ownership.first_pairs, len(ownership.stores))
    for row in distinct(ownership.holders[counts.repeat(counts) > 1]).tolist():
        # The columns of one block are freed together, by copying their frame.
        replaceable[row] &= library_of(graph, ownership, row) == "pandas"
    return replaceable


def from_data(
    graph: Graph,
    ownership: Ownership,
    names: Names,
    data: dict[int, Array],
    stats: dict[int, Stats],
) -> Iterator[Advice]:
    # An ndarray that an adapter made up is a fixed part of a native object, such as a tree.
    data = {
        row: values
        for row, values in data.items()
        if not ownership.is_described[row] or library_of(graph, ownership, row) != "numpy"
    }
    for row, original in data_advice.duplicates(data):
        first = names.path(ownership.nodes[original])
        message = f"It has the same contents as {first}; use that array here instead."
        yield Advice("duplicate", row, data[row].nbytes, message)
    for row, values in data.items():
        library = library_of(graph, ownership, row)
        then = ", then `.copy()` the frame" if library == "pandas" else ""
        if (dtype := data_advice.narrowest_dtype(values, stats.get(row))) is not None:
            cast = _HOW_TO_CAST.get(library, "a cast to {}").format(dtype)
            saving = values.nbytes - values.size * dtype.itemsize
            message = f"Every value fits {dtype} exactly; store it with {cast}{then}."
            yield Advice("downcast", row, saving, message, cast)
        if library == "numpy" and (sparse := data_advice.sparse_size(values)):
            nonzero, size = sparse
            shaped = {1: "x.reshape(1, -1)", 2: "x"}.get(values.ndim, "x.reshape(len(x), -1)")
            fix = f"`scipy.sparse.csr_array({shaped})`"
            message = f"Only {nonzero / values.size:.1%} of it is not zero; store it as {fix}."
            yield Advice("mostly-zero", row, values.nbytes - size, message, fix)
