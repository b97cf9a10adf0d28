"""Finds arrays whose values could be stored in less memory."""

from collections.abc import Iterator

from ..._base.progress import Progress
from ..._model.records import KINDS, Stats
from ..._runtime.ndarrays import Array
from ..._values import data_advice
from ..._values.guarded import Guarded
from ..._values.stats import array_stats
from ..._values.tensor_advice import may_narrow, may_share
from ..graph.graph import Graph
from ..graph.names import Names
from ..graph.ownership import Ownership
from ..kernels.codes import Mask
from ..kernels.vectors import distinct, run_lengths
from ..walk.result import PATIENCE
from .advice import SMALLEST_PART, Advice, is_saved_for_backward, library_of, needed_by_others
from .roles import Roles
from .row_data import RowData, readable_rows

_HOW_TO_CAST = {
    "numpy": "`.astype('{}')`",
    "torch": "`.to(torch.{})`",
    "pandas": "`.astype('{}')`",
    "pyarrow": "`.cast('{}')`",
}
_AFTER_CASTING = {
    "pandas": ", then `.copy()` the frame",
    "torch": ", and convert each batch back with `.to(torch.{})` before computing with it",
}


def _replaceable_rows(graph: Graph, ownership: Ownership) -> Mask:
    """The rows whose memory would be freed if they were replaced."""
    replaceable = (ownership.nbytes >= SMALLEST_PART) & (ownership.held >= ownership.nbytes)
    replaceable &= ownership.kinds == KINDS.index("heap")
    replaceable[ownership.holders[needed_by_others(graph, ownership)[ownership.stores]]] = False
    counts = run_lengths(ownership.first_pairs, len(ownership.stores))
    for row in distinct(ownership.holders[counts.repeat(counts) > 1]).tolist():
        # The columns of one block are freed together, by copying their frame.
        replaceable[row] &= library_of(graph, ownership, row) == "pandas"
    return replaceable


def analyse(
    graph: Graph, ownership: Ownership, names: Names, roles: Roles
) -> tuple[dict[int, Stats], list[Advice]]:
    """Read every row that can be read, for its statistics and for advice."""
    rows = readable_rows(graph, ownership)
    stats = _statistics(rows)
    replaceable = _replaceable_rows(graph, ownership)
    candidates: dict[int, Guarded] = {}
    for row, data in rows.items():
        is_free = replaceable[row] and data.mask is None
        if is_free and _may_replace(graph, ownership, roles, row, stats.get(row)):
            candidates[row] = data.values
    advice = list(_duplicates(ownership, names, candidates))
    for row, values in candidates.items():
        library = library_of(graph, ownership, row)
        if values.guard.bits_of is None and (
            library != "torch"
            or may_narrow(roles.of_row(row), values.dtype, stats[row], in_training=roles.has_model)
        ):
            advice += _smaller_forms(row, values, library, stats.get(row))
    return (
        {row: found for row, found in stats.items() if rows[row].was_read_whole},
        [each for each in advice if rows[each.row].was_read_whole],
    )


def _statistics(rows: dict[int, RowData]) -> dict[int, Stats]:
    stats, total = {}, sum(data.values.nbytes for data in rows.values())
    with Progress("memdig: bytes read", total, patience=PATIENCE) as progress:
        for row, data in rows.items():
            if found := array_stats(data.values, data.mask, bits_of=data.values.guard.bits_of):
                stats[row] = found
            progress.advance(data.values.nbytes)
    return stats


def _may_replace(
    graph: Graph, ownership: Ownership, roles: Roles, row: int, stats: Stats | None
) -> bool:
    library = library_of(graph, ownership, row)
    if is_saved_for_backward(graph, ownership, row):
        return False
    if library == "torch":
        from ..adapters.torch.values import requires_grad

        is_trained = requires_grad(graph.objects[ownership.nodes[row]])
        return not is_trained and may_share(roles.of_row(row), stats)
    # An ndarray that an adapter made up is a fixed part of a native object, such as a tree.
    return not ownership.is_described[row] or library != "numpy"


def _duplicates(ownership: Ownership, names: Names, data: dict[int, Guarded]) -> Iterator[Advice]:
    for bits_of in dict.fromkeys(values.guard.bits_of for values in data.values()):
        alike = {row: values for row, values in data.items() if values.guard.bits_of == bits_of}
        for row, original in data_advice.duplicates(alike):
            if not data[original].guard.has_failed:
                first = names.path(ownership.nodes[original])
                message = (
                    f"It has the same contents as {first}; "
                    "use that array here instead, unless one of them is written to."
                )
                yield Advice("duplicate", row, data[row].nbytes, message)


def _smaller_forms(row: int, values: Array, library: str, stats: Stats | None) -> Iterator[Advice]:
    if (dtype := data_advice.narrowest_dtype(values, stats)) is not None:
        cast = _HOW_TO_CAST.get(library, "a cast to {}").format(dtype)
        then = _AFTER_CASTING.get(library, "").format(values.dtype)
        saving = values.nbytes - values.size * dtype.itemsize
        message = f"Every value fits {dtype} exactly; store it with {cast}{then}."
        yield Advice("downcast", row, saving, message, cast)
    if library == "numpy" and (sparse := data_advice.sparse_size(values)):
        nonzero, size = sparse
        shaped = {1: "x.reshape(1, -1)", 2: "x"}.get(values.ndim, "x.reshape(len(x), -1)")
        fix = f"`scipy.sparse.csr_array({shaped})`"
        message = f"Only {nonzero / values.size:.1%} of it is not zero; store it as {fix}."
        yield Advice("mostly-zero", row, values.nbytes - size, message, fix)
