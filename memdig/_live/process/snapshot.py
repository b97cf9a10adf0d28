"""Measures the whole process."""

import hashlib  # noqa: F401  (a walk may need it, and should import no module of the program's)
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import numpy.ma  # numpy would import it in the first walk, and the second would see growth

from ..._model.paths import PathPattern
from ..._model.records import Finding, Measurement, ranked_findings
from ..._runtime.cpython import classes
from ..._runtime.pause import paused
from ..graph.graph import Graph
from ..graph.select import without_paths
from ..kernels.codes import CUT, STEP, Mask
from ..kernels.vectors import chunked, nearest_marked, where
from ..report.measure import measure
from ..report.patterns import excluding, regrouped
from . import ipython
from .census import take_census
from .growth import Tally
from .heap import Heap, of_types, walk_heap
from .imported_code import Entries
from .part_findings import PART_CODES, large_parts
from .resident import Figures, read_figures, resident_bytes, split

_NAMED_TYPES = 3


@dataclass(frozen=True, kw_only=True)
class Survey:
    """Plain data: all that one walk of the process found. `objects` and `garbage` are resident."""

    measurement: Measurement
    census: Tally | None
    objects: int
    garbage: int
    about_garbage: str

    def with_figures(self, figures: Figures) -> Measurement:
        process = split(figures, self.objects, self.garbage)
        mapped = sum(mapping.droppable for mapping in figures.mappings)
        findings = [each for each in self.measurement.findings if each.code not in PART_CODES]
        findings += large_parts(process, self.about_garbage, figures.arenas, mapped)
        return replace(self.measurement, process=process, findings=ranked_findings(findings))


def survey(
    roots: Mapping[str, object],
    *,
    analyze: bool = False,
    exclude: tuple[PathPattern, ...] = (),
    with_census: bool = False,
    figures: Figures | None = None,
    also: Callable[[Heap, Graph], None] | None = None,
) -> tuple[Survey, Figures]:
    """And the process's `figures` from before the walk. `also` is shown the whole graph."""
    with paused():
        figures = figures or read_figures()
        # Once this call has returned, memdig holds none of the program's objects.
        return _survey(roots, analyze, exclude, with_census, figures, also), figures


def _survey(
    roots: Mapping[str, object],
    analyze: bool,
    exclude: tuple[PathPattern, ...],
    with_census: bool,
    figures: Figures,
    also: Callable[[Heap, Graph], None] | None,
) -> Survey:
    with closing(walk_heap(roots, [], omit_leaves=also is None)) as heap:
        graph = heap.graph(heap.costs)
        if also:
            also(heap, graph)
        is_live = graph.ranks >= 0
        is_garbage = _garbage(heap, is_live)
        objects, garbage = (
            resident_bytes(heap.walk, nodes, figures.mappings) for nodes in (is_live, is_garbage)
        )
        history = _history(heap, graph)
        entries = Entries(heap, without_paths(graph, exclude))
        census = take_census(regrouped(entries.for_census())) if with_census else None
        entries.fold_heap()
        del entries, graph, is_live  # the report is made at the peak of memory
        graph = excluding(heap.graph(heap.costs), exclude)  # again, for autograd's short steps
        measured = measure(graph, analyze=analyze)
        return Survey(
            measurement=replace(measured, findings=(*measured.findings, *history)),
            census=census,
            objects=objects,
            garbage=garbage,
            about_garbage=_about_garbage(heap, is_garbage),
        )


def _garbage(heap: Heap, is_live: Mask) -> Mask:
    costs = heap.costs.copy()
    costs[: heap.asked.stop] = CUT
    costs[heap.garbage] = STEP
    return (heap.graph(costs).ranks >= 0) & ~is_live


def _about_garbage(heap: Heap, is_garbage: Mask) -> str:
    """The commonest classes of the cycles; the user's own say more than dict and list do."""
    walk = heap.walk
    numbers = np.bincount(walk.types[is_garbage]).tolist()
    counts = Counter({number: count for number, count in enumerate(numbers) if count})
    facts, types = walk.type_table.facts, walk.type_table.classes
    in_cycles = [
        number
        for number, _ in counts.most_common()
        if facts[number].lineage and classes.flags(types[number]) & classes.HAS_GC
    ]
    in_cycles.sort(key=lambda number: not facts[number].is_users_class)
    named = [f"{facts[number].name} ×{counts[number]:,}" for number in in_cycles[:_NAMED_TYPES]]
    return f" ({', '.join(named)})" if named else ""


def _history(heap: Heap, graph: Graph) -> list[Finding]:
    if (shell := ipython.running_shell()) is None:
        return []
    modules = np.concatenate([heap.nodes(heap.users), heap.nodes(heap.libraries)])
    results, tracebacks = (
        [
            edge
            for edge, name, _ in ipython.module_entries(heap.walk, modules, module)
            if names.fullmatch(name)
        ]
        for module, names in (
            (shell.user_module, ipython.RESULT_NAMES),
            (sys, ipython.TRACEBACK_NAMES),
        )
    )
    # The display hook and the history manager have results too. IPython's running calls lead to
    # them now and then, as while its thread saves the history.
    keepers = filter(None, (shell.displayhook, shell.history_manager))
    numbers = [n for keeper in keepers for n in graph.type_table.numbers_of(type(keeper))]
    hook_types = of_types(heap.walk, numbers)
    is_hook = chunked(hook_types.take, heap.walk.types)
    to_hook = where(chunked(is_hook.take, graph.targets)).tolist()
    not_users = [*results, *to_hook, *range(heap.libraries.start, heap.asked.stop)]
    is_users = graph.without(np.array(not_users, np.int32)).ranks >= 0
    sizes = []
    for edges in (results, tracebacks):
        is_kept = np.zeros(graph.count, bool)
        is_kept[graph.targets[edges]] = True
        is_kept = is_kept[nearest_marked(graph.parents, is_kept)]
        sizes.append(int(graph.sizes[is_kept & ~is_users].sum()))
    return ipython.history_findings(*sizes, prefix="__main__.")
