"""From the parts of a model file or folder to its measurement, with the ways to make it smaller."""

import gc
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from ..._build import savings
from ..._build.folding import folded
from ..._build.report import report_of_store, unique_path
from ..._build.savings import Advice
from ..._model.records import ArrayInfo, Finding, FrozenDict, Measurement, Storage
from ..._values.data_advice import or_bool
from ..request import Request
from .layout import Layout, Placement, need
from .parts import Part, StoredArray
from .roles import is_optimizer
from .values import Values, read_values

_MOST_SHARERS = 20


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
    findings, uses = [], Counter[str]()
    for place in layout.places:
        if (array := place.part.array) is not None:
            row = _row(layout, place, array, uses)
            summary = values[place].summary if place in values else array.summary
            place.row = row if summary is None else summary.apply(row)
        if request.attrs and place.part.attrs:
            place.attrs = FrozenDict(place.part.attrs)
        for code, message in place.part.notes:
            findings.append(Finding(code=code, path=layout.path(place), message=message))
    layout.add_up()
    advice = [*_slices(layout), *_whole_file(layout), *_duplicates(layout, values)]
    saved = list(savings.folded_advice([*advice, *_smaller_forms(values)], layout))
    tree = folded(layout.root, list(layout.links()))
    return report_of_store(
        tree, layout.places, "disk", findings=findings, savings=saved, skipped=layout.skipped
    )


def _row(layout: Layout, place: Placement, array: StoredArray, uses: Counter[str]) -> ArrayInfo:
    path = layout.path(place)
    aliases = [layout.path(*other) for other in layout.others.get(place, ())]
    if aliases:
        place.shared_by = (path, *aliases[:_MOST_SHARERS])
    # A view keeps all of its storage in the file, whatever share of that it is given.
    stored = sum(extent.stored for extent in array.extents) if place.is_view else place.held
    return ArrayInfo(
        path=unique_path(path, uses),
        aliases=tuple(alias for alias in dict.fromkeys(aliases) if alias != path),
        type=array.type,
        shape=array.shape,
        dtype=array.dtype,
        nbytes=array.nbytes,
        held_bytes=place.held,
        kind="disk",
        is_view=place.is_view,
        attrs=None if array.attrs is None else FrozenDict(array.attrs),
        storage=Storage(stored_bytes=stored, chunks=array.chunks, filters=array.filters),
    )


def _slices(layout: Layout) -> Iterator[Advice[Placement]]:
    for extent, sharers in layout.sharers.items():
        if sharers[0].is_view:
            used, first = sum(need(place, extent) for place in sharers), sharers[0].part.array
            copy = "`.clone()`" if first and first.is_tensor else "`.take(list(range(len(x))))`"
            yield from savings.pinned_buffer(
                sharers, used, extent.nbytes, copy, on_disk=extent.stored
            )


def _whole_file(layout: Layout) -> Iterator[Advice[Placement]]:
    swollen = sum(e.stored - e.nbytes for e in layout.sharers if e.is_text and e.stored > e.nbytes)
    if swollen:
        message = (
            "Pickle's protocol 2 writes arrays as text, which is larger; save with `protocol=5`, "
            "or for torch.save, turn numpy's arrays into tensors."
        )
        yield Advice("old-protocol", layout.root, swollen, message)
    if not any(place.role == "parameters" for place in layout.places):
        return
    for place in layout.places:
        if place.role == "optimizer" and is_optimizer(place.part):
            message = (
                "An optimiser's state is needed only to resume training; "
                "to share or serve the model, save its weights alone."
            )
            yield Advice("optimizer-state", place, place.retained, message)


def _duplicates(layout: Layout, values: Mapping[Placement, Values]) -> Iterator[Advice[Placement]]:
    originals: dict[object, Placement] = {}
    for place, found in values.items():
        # A fresh optimiser's averages and a fresh model's biases are alike only until they train.
        if found.digest is None or place.role == "optimizer" or (place.role and found.is_zero):
            continue
        original = originals.setdefault((found.form, found.digest.digest()), place)
        if original is not place:
            yield savings.duplicate(place, layout.path(original), place.held, in_file=True)


def _smaller_forms(values: Mapping[Placement, Values]) -> Iterator[Advice[Placement]]:
    for place, found in values.items():
        shape, itemsize = found.view.shape, found.view.dtype.itemsize
        if (dtype := found.narrower) is not None:
            dtype = or_bool(dtype, place.row.stats if place.row else None)
            fix = f"save it with `.astype('{dtype}')`"
            yield savings.downcast(place, math.prod(shape), itemsize, dtype, fix)
        if found.nonzero is not None:
            fix = "save it as a sparse array, or compress the file"
            yield from savings.mostly_zero(place, shape, itemsize, found.nonzero, place.held, fix)
