"""From the parts of a model file or folder to its measurement."""

import gc
import math
from collections import Counter
from collections.abc import Callable, Mapping

from ..._model.records import (
    NO_ROLES,
    ROLES,
    ArrayInfo,
    Finding,
    FrozenDict,
    Measurement,
    Storage,
    largest_first,
    ranked_findings,
)
from ..listing import exclusion
from ..request import Request
from .findings import savings
from .layout import Layout, Placement
from .parts import Part, StoredArray
from .tree import build_tree
from .values import Values, read_values


def measurement(read: Callable[[], Part], request: Request) -> Measurement:
    # With millions of records, and no garbage among them, the collector would take half the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _measure(read(), request)
    finally:
        if was_collecting:
            gc.enable()


def _measure(root: Part, request: Request) -> Measurement:
    layout = Layout(root, request)
    values = read_values(layout.places, request) if request.analyze or request.sample else {}
    arrays = [(place, place.part.array) for place in layout.places if place.part.array]
    rows = _rows(layout, arrays, values)
    findings = savings(layout, values) + exclusion(layout.skipped)
    by_type: Counter[str] = Counter()
    for place in layout.places:
        by_type[place.part.type] += place.own + place.held
        for code, message in place.part.notes:
            findings.append(Finding(code=code, path=layout.path(place), message=message))
        if not request.attrs:
            place.part.attrs = None
    total = layout.root.retained
    by_role = _by_role(arrays, total)
    parameters = (array.shape for place, array in arrays if place.role == "parameters")
    return Measurement(
        total_bytes=total,
        array_bytes=layout.root.array_bytes,
        logical_bytes=sum(array.nbytes for _, array in arrays),
        by_kind=largest_first({"disk": total}),
        by_type=largest_first(by_type),
        by_role=by_role,
        parameter_count=sum(map(math.prod, parameters)) if by_role else None,
        arrays=tuple(sorted(rows, key=lambda row: (-row.held_bytes, -(row.nbytes or 0)))),
        findings=ranked_findings(findings),
        root=build_tree(layout),
    )


def _rows(
    layout: Layout, arrays: list[tuple[Placement, StoredArray]], values: Mapping[Placement, Values]
) -> list[ArrayInfo]:
    rows, uses = [], Counter[str]()
    for place, array in arrays:
        path = layout.path(place)
        uses[path] += 1
        aliases = (layout.path(*other) for other in layout.others.get(place, ()))
        # A view keeps all of its storage in the file, whatever share of that it is given.
        stored = sum(extent.stored for extent in array.extents) if place.is_view else place.held
        row = ArrayInfo(
            path=path if uses[path] == 1 else f"{path}<{uses[path]}>",
            aliases=tuple(alias for alias in dict.fromkeys(aliases) if alias != path),
            type=array.type,
            shape=array.shape,
            dtype=array.dtype,
            nbytes=array.nbytes,
            held_bytes=place.held,
            kind="disk",
            is_view=place.is_view,
            storage=Storage(stored_bytes=stored),
        )
        rows.append(values[place].summary.apply(row) if place in values else row)
    return rows


def _by_role(arrays: list[tuple[Placement, StoredArray]], total: int) -> Mapping[str, int]:
    if not any(place.role for place, _ in arrays):
        return NO_ROLES
    sizes = dict.fromkeys(ROLES, 0)
    for place, _ in arrays:
        sizes[place.role or "other"] += place.held
    sizes["other"] += total - sum(sizes.values())
    return FrozenDict(sizes)
