"""memdig's total beside pickle size, `sys.getsizeof` and pympler."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._live.graph.graph import Graph
from .._live.report import other_sizes
from .._live.report.measure import measure
from .._live.report.other_sizes import pickle_length, pickled_state
from .._live.walk.scope import Scope
from .._model.records import FrozenDict, Measurement
from .._model.sizes_by_method import SizesByMethod
from .._model.units import format_size
from .._pickles import pickles_by_name
from .._render.text.comparison import comparison_table
from .._render.text.terminal import Text, shorten
from .._runtime import ndarrays
from .._runtime.cpython import references
from .._runtime.memory import AddressSpace
from .objects import graph_of

_ABSURD_BYTES = 1 << 30
_ABSURD_FACTOR = 16
_MOST_PARTS = 200


@pickles_by_name
@dataclass(frozen=True, kw_only=True, repr=False)
class SizeComparison(SizesByMethod):
    """One object's size by several methods. A method that failed gives None, and a reason.

    `reasons` has those, under "pickle", "getsizeof" or "pympler". `pickle_parts` has the pickle
    size of each top-level attribute or item alone: 0 if pickling drops it, None if it fails.
    `notes` say why the methods differ. `complete` and `exact` are those of memdig's own total.
    """

    def __repr__(self) -> str:
        return self.table()

    def table(self, *, si: bool = False) -> str:
        """The sizes side by side, each part's pickle size, and why they differ.

        Args:
            si: Show sizes in kB and MB, rather than KiB and MiB.

        Example:
            >>> import memdig
            >>> print(memdig.compare_sizes(bytes(5000)).table(si=True))
            method ...5.0 kB...
        """
        return Text(comparison_table(self, si=si))


def compare_sizes(obj: object) -> SizeComparison:
    """Measure `obj`, then size it with `sys.getsizeof`, pickle and pympler.

    Unlike `dig`, those three run the object's own code and can make it grow.

    Args:
        obj: Any object. A method that fails on it gives None, with its cause in `reasons`.

    Example:
        >>> import memdig, numpy as np
        >>> sizes = memdig.compare_sizes(np.zeros(1_000_000)[:10])
        >>> sizes.array_bytes, sizes.pickle_bytes < 1000
        (8000000, True)
    """
    graph = graph_of(obj, Scope())
    report, hazard = measure(graph, analyze=False), pickle_hazard(graph)
    del graph
    top_level = _top_level(obj, report)

    reasons: dict[str, str] = {}
    getsizeof_bytes = _attempt(sys.getsizeof, obj, "getsizeof", reasons)
    pickle_bytes, parts = None, {}
    if hazard:
        reasons["pickle"] = hazard
    else:
        pickle_bytes = _attempt(pickle_length, obj, "pickle", reasons)
        parts = _pickle_parts(obj, top_level)
    pympler_bytes = _attempt(_asizeof, obj, "pympler", reasons)

    notes = list(other_sizes.why_others_differ(report, getsizeof_bytes, pympler_bytes))
    if pickle_bytes is not None:
        notes[:0] = other_sizes.why_pickle_differs(report, pickle_bytes, parts)
    return SizeComparison(
        total_bytes=report.total_bytes,
        array_bytes=report.array_bytes,
        pickle_bytes=pickle_bytes,
        getsizeof_bytes=getsizeof_bytes,
        pympler_bytes=pympler_bytes,
        complete=report.complete,
        exact=report.exact,
        reasons=FrozenDict(reasons),
        pickle_parts=FrozenDict(sorted(parts.items(), key=lambda part: -(part[1] or 0))),
        notes=tuple(notes),
    )


def pickle_hazard(graph: Graph) -> str | None:
    """Why pickling the object would crash, or take absurdly long; None if it is safe."""
    space = AddressSpace()
    for values in graph.walk.pick(graph.walk.ndarrays):
        if not ndarrays.is_readable(values, space):
            return "an array's mapping is closed, and reading it would crash"
        nbytes = ndarrays.nbytes_of(values)
        if nbytes > _ABSURD_BYTES and nbytes > _ABSURD_FACTOR * ndarrays.byte_range(values)[1]:
            return f"a broadcast or overlapping view would expand to {format_size(nbytes)}"
    return None


def _attempt(
    method: Callable[[Any], int], obj: object, name: str, reasons: dict[str, str]
) -> int | None:
    try:
        return method(obj)
    except Exception as error:
        reasons[name] = shorten(f"{type(error).__name__}: {error}", 200)
        return None


def _asizeof(obj: object) -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it reads deprecated attributes
        from pympler.asizeof import asizeof

        return int(asizeof(obj))


def _top_level(obj: object, report: Measurement) -> dict[str, object]:
    """The root's attributes and items; of a great many, those that the report names."""
    named = {step: part for step, part in references.named_references(obj) if step[0] != "<"}
    if len(named) <= _MOST_PARTS:
        return named
    return {node.path: named[node.path] for node in report.root.children if node.path in named}


def _pickle_parts(obj: object, top_level: dict[str, object]) -> dict[str, int | None]:
    dropped: dict[str, int | None] = {}
    if (state := pickled_state(obj)) is not None and len(state) <= _MOST_PARTS:
        written = {f".{name}": value for name, value in state.items() if type(name) is str}
        # State may be written under another name.
        kept = set(map(id, written.values()))
        attributes = {step: part for step, part in top_level.items() if step.startswith(".")}
        dropped = {
            s: 0 for s, part in attributes.items() if s not in written and id(part) not in kept
        }
        top_level = {s: part for s, part in top_level.items() if s not in attributes} | written
    sizes = {step: _attempt(pickle_length, part, step, {}) for step, part in top_level.items()}
    return sizes | dropped
