"""Findings that say how to save memory, and the statistics that come from reading the data."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._contents import Contents
from ..._graph.codes import BACKING, Mask
from ..._graph.graph import Graph
from ..._graph.holdings import UNKNOWN, Holdings
from ..._graph.names import Names
from ..._graph.steps import SMALLEST_FOLD
from ..._graph.vectors import rows_of, run_lengths, where
from ..._introspect import classes, instances, ndarrays
from ..._introspect.ndarrays import Array
from ..._records import KINDS, Finding, Stats
from ..._units import format_size

_SMALLEST_SAVING = 64 * 1024
_SMALLEST_SHARE = 0.01
# Savings this small are still gathered, since like siblings add up.
_SMALLEST_PART = 256
_MOST_PER_CODE = 50

_HOW_TO_COPY = {
    "numpy": "`.copy()`",
    "torch": "`.clone()`",
    "pandas": "`.copy()` of the frame or series",
    "xarray": "`.copy(deep=True)`",
    "pyarrow": "`.take(list(range(len(x))))`",
}
_HOW_TO_CAST = {
    "numpy": "`.astype('{}')`",
    "torch": "`.to(torch.{})`",
    "pandas": "`.astype('{}')`",
    "pyarrow": "`.cast('{}')`",
}


@dataclass(frozen=True)
class _Advice:
    code: str
    row: int
    saving: int
    message: str
    # Advice folds into one finding only if it has the same remedy.
    remedy: str = ""


def review(
    graph: Graph, holdings: Holdings, names: Names, total: int, *, analyze: bool
) -> tuple[dict[int, Stats], list[Finding]]:
    """Each row's statistics, if `analyze`, and the savings worth mentioning."""
    advice = list(_pinned_buffers(graph, holdings))
    stats: dict[int, Stats] = {}
    if analyze:
        from ..._analysis.stats import array_stats

        readable = _readable_rows(graph, holdings)
        stats = {
            row: found
            for row, data in readable.items()
            if (found := array_stats(data, _mask(data)))
        }
        replaceable = _replaceable(graph, holdings)
        readable = {
            row: data for row, data in readable.items() if replaceable[row] and _mask(data) is None
        }
        advice += _from_data(graph, holdings, names, readable, stats)
    if not advice:
        return stats, []
    return stats, _worth_saying(advice, holdings, names, total)


def _library(graph: Graph, holdings: Holdings, row: int) -> str:
    if not holdings.is_tabulated[row]:
        return "numpy"
    node = int(holdings.nodes[row])
    bases = classes.mro(type(graph.objects[node]))
    libraries = [graph.walk.type_name(node).partition(".")[0], *map(classes.library, bases)]
    return next((library for library in libraries if library in _HOW_TO_COPY), "")


def _needed_by_others(graph: Graph, holdings: Holdings) -> Mask:
    """The nodes that something other than an array keeps alive, so that no copy would free them."""
    needed = np.zeros(graph.count, bool)
    needed[graph.order[~graph.is_backing(graph.order)]] = True
    needed[holdings.nodes] = False
    nodes = graph.sources(where(graph.costs == BACKING))
    nodes = np.unique(nodes[needed[nodes]])
    while len(nodes):
        edges, _ = rows_of(graph.offsets, nodes)
        nodes = np.unique(graph.targets[edges[graph.costs[edges] == BACKING]])
        nodes = nodes[~needed[nodes]]
        needed[nodes] = True
    return needed


def _pinned_buffers(graph: Graph, holdings: Holdings) -> Iterator[_Advice]:
    if not (holdings.held > 2 * holdings.nbytes).any():
        return
    firsts, stores = holdings.first_pairs, holdings.stores
    used = np.add.reduceat(holdings.nbytes[holdings.holders].astype(float), firsts)
    is_wasted = (holdings.store_bytes[firsts] > used) & graph.is_backing(stores[firsts])
    is_wasted &= ~_needed_by_others(graph, holdings)[stores[firsts]]
    ends = np.append(firsts[1:], len(stores))
    pinned: Counter[tuple[int, ...]] = Counter()
    in_arrow = set()
    for first, end in zip(firsts[is_wasted].tolist(), ends[is_wasted].tolist(), strict=True):
        # Copying out of a file mapping or shared memory would cost memory, not save it.
        # And a StringDType's text is needed, though it is no part of `nbytes`.
        store_type = graph.walk.type_name(stores[first])
        if graph.walk.kind(int(stores[first])) in ("heap", "device") and "DType" not in store_type:
            rows = tuple(holdings.holders[first:end].tolist())
            pinned[rows] += int(holdings.store_bytes[first])
            if store_type.startswith("pyarrow."):
                in_arrow.add(rows)
    for rows, size in pinned.items():
        needs = holdings.nbytes[list(rows)].tolist()
        if UNKNOWN in needs or 2 * sum(needs) > size:
            continue
        library = _library(graph, holdings, rows[0])
        copy = _HOW_TO_COPY.get(library, "a copy")
        if library == "pandas" and rows in in_arrow:  # which `.copy()` only shares
            copy = "`.array.take(range(len(x)))` of the column"
        views, them = "This view", "it"
        if len(rows) > 1:
            views, them = f"This view, with {len(rows) - 1:,} more,", "each"
        message = (
            f"{views} needs {format_size(sum(needs))} but keeps {format_size(size)} alive; "
            f"replace {them} with {copy}."
        )
        yield _Advice("pinned-buffer", rows[0], size - sum(needs), message, copy)


def as_ndarray(contents: Contents) -> Array | None:
    """A column or the like as a live ndarray, if that is how its library stores it."""
    stored_so = contents.type == "numpy.ndarray" or any(
        classes.is_a(part, np.ndarray) for part in contents.backing
    )
    return _read(contents) if stored_so else None


def _read(contents: Contents) -> Array | None:
    try:
        data = contents.read() if contents.read else None
    except Exception:  # statistics are an extra; the row just goes without
        return None
    return data if classes.is_a(data, np.ndarray) else None


def _readable_rows(graph: Graph, holdings: Holdings) -> dict[int, Array]:
    survey, found = graph.walk.survey, {}
    for row, node in enumerate(holdings.nodes.tolist()):
        if KINDS[holdings.kinds[row]] == "device":
            continue
        data = _read(survey.tabulated[node]) if node in survey.tabulated else graph.objects[node]
        if data is not None and ndarrays.is_readable(data, survey.space):
            found[row] = data
    return found


def _mask(values: Array) -> Array | None:
    """A masked array's mask, if it has one."""
    if all(
        classes.dotted_name(cls).split(".")[:2] != ["numpy", "ma"]
        for cls in classes.mro(type(values))
    ):
        return None
    mask = instances.attributes(values).get("_mask")
    return mask if classes.is_a(mask, np.ndarray) else None


def _replaceable(graph: Graph, holdings: Holdings) -> Mask:
    """The rows whose memory would be freed if they were replaced."""
    replaceable = (holdings.nbytes >= _SMALLEST_PART) & (holdings.held >= holdings.nbytes)
    replaceable &= holdings.kinds == KINDS.index("heap")
    replaceable[holdings.holders[_needed_by_others(graph, holdings)[holdings.stores]]] = False
    counts = run_lengths(holdings.first_pairs, len(holdings.stores))
    for row in np.unique(holdings.holders[counts.repeat(counts) > 1]).tolist():
        # The columns of one block are freed together, by copying their frame.
        replaceable[row] &= _library(graph, holdings, row) == "pandas"
    return replaceable


def _from_data(
    graph: Graph, holdings: Holdings, names: Names, data: dict[int, Array], stats: dict[int, Stats]
) -> Iterator[_Advice]:
    from ..._analysis import data_advice

    # An ndarray that an adapter made up is a fixed part of a native object, such as a tree.
    data = {
        row: values
        for row, values in data.items()
        if not holdings.is_tabulated[row] or _library(graph, holdings, row) != "numpy"
    }
    for row, original in data_advice.duplicates(data):
        first = names.path(holdings.nodes[original])
        message = f"It has the same contents as {first}; use that array here instead."
        yield _Advice("duplicate", row, data[row].nbytes, message)
    for row, values in data.items():
        library = _library(graph, holdings, row)
        then = ", then `.copy()` the frame" if library == "pandas" else ""
        if (dtype := data_advice.narrowest_dtype(values, stats.get(row))) is not None:
            cast = _HOW_TO_CAST.get(library, "a cast to {}").format(dtype)
            saving = values.nbytes - values.size * dtype.itemsize
            message = f"Every value fits {dtype} exactly; store it with {cast}{then}."
            yield _Advice("downcast", row, saving, message, cast)
        if library == "numpy" and (sparse := data_advice.sparse_size(values)):
            nonzero, size = sparse
            shaped = {1: "x.reshape(1, -1)", 2: "x"}.get(values.ndim, "x.reshape(len(x), -1)")
            fix = f"`scipy.sparse.csr_array({shaped})`"
            message = f"Only {nonzero / values.size:.1%} of it is not zero; store it as {fix}."
            yield _Advice("mostly-zero", row, values.nbytes - size, message, fix)


def _worth_saying(
    advice: list[_Advice], holdings: Holdings, names: Names, total: int
) -> list[Finding]:
    """Fold like siblings' advice together, and drop what would save too little."""
    alike: dict[tuple[str, str, str], list[_Advice]] = defaultdict(list)
    for each in advice:
        if each.saving >= _SMALLEST_PART:
            pattern = names.starred(names.entry(holdings.nodes[each.row]))
            alike[each.code, pattern, each.remedy].append(each)
    by_code: dict[str, list[Finding]] = defaultdict(list)
    for (code, pattern, _), group in alike.items():
        for members in [group] if len(group) >= SMALLEST_FOLD else [[each] for each in group]:
            if (saving := sum(each.saving for each in members)) < _SMALLEST_SAVING:
                continue
            largest = max(members, key=lambda each: each.saving)
            path, message = names.path(holdings.nodes[largest.row]), largest.message
            if len(members) > 1:
                path, message = pattern, f"At {path} and {len(members) - 1:,} like it: {message}"
            by_code[code].append(
                Finding(code=code, path=path, message=message, saving_bytes=saving)
            )
    findings = []
    for group_findings in by_code.values():
        if sum(finding.saving_bytes or 0 for finding in group_findings) >= _SMALLEST_SHARE * total:
            group_findings.sort(key=lambda finding: -(finding.saving_bytes or 0))
            findings += group_findings[:_MOST_PER_CODE]
    return findings
