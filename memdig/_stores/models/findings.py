"""The usual reasons why a model file is larger than it need be."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..._model.records import Finding
from ..._model.units import format_size
from .layout import Layout, Placement, need
from .roles import is_optimizer
from .tree import SMALLEST_FOLD
from .values import Values

_SMALLEST_SAVING = 64 * 1024
_SMALLEST_SHARE = 0.01
_MOST_PER_CODE = 50
_MOST_NONZERO = 0.1
_NUMBER = re.compile(r"(?:(?<=[.\['])|^)[0-9]+(?=[.\]']|$)")


class _Advice(NamedTuple):
    code: str
    place: Placement
    saving: int
    message: str
    remedy: str = ""  # advice folds only with advice that has the same one


def savings(layout: Layout, values: Mapping[Placement, Values]) -> list[Finding]:
    """Like siblings make one finding, and what would save too little makes none."""
    alike: dict[tuple[str, str, str], list[_Advice]] = defaultdict(list)
    for source in (
        _slices(layout),
        _whole_file(layout),
        _duplicates(layout, values),
        _dtypes(values),
    ):
        for advice in source:
            pattern = _NUMBER.sub("*", layout.path(advice.place))
            alike[advice.code, pattern, advice.remedy].append(advice)
    by_code: dict[str, list[Finding]] = defaultdict(list)
    for (code, pattern, _), group in alike.items():
        for members in [group] if len(group) >= SMALLEST_FOLD else ([each] for each in group):
            if (saving := sum(each.saving for each in members)) >= _SMALLEST_SAVING:
                largest = max(members, key=lambda each: each.saving)
                path, text = layout.path(largest.place), largest.message
                if len(members) > 1:
                    path, text = pattern, f"At {path} and {len(members) - 1:,} like it: {text}"
                by_code[code].append(
                    Finding(code=code, path=path, message=text, saving_bytes=saving)
                )
    return [
        finding
        for found in by_code.values()
        if sum(each.saving_bytes or 0 for each in found) >= _SMALLEST_SHARE * layout.root.retained
        for finding in sorted(found, key=lambda each: -(each.saving_bytes or 0))[:_MOST_PER_CODE]
    ]


def _slices(layout: Layout) -> Iterator[_Advice]:
    for extent, sharers in layout.sharers.items():
        used = sum(need(place, extent) for place in sharers)
        if 2 * used > extent.nbytes or not extent.nbytes:
            continue
        first = sharers[0].part.array
        copy = "`.clone()`" if first and first.is_tensor else "`.take(list(range(len(x))))`"
        slices, them = "This slice", "its"
        if len(sharers) > 1:
            slices, them = f"This slice, with {len(sharers) - 1:,} more,", "each one's"
        message = (
            f"{slices} needs {format_size(used)} but was saved with its whole storage of "
            f"{format_size(extent.nbytes)}; save {them} {copy} instead."
        )
        saving = extent.stored * (extent.nbytes - used) // extent.nbytes
        yield _Advice("pinned-buffer", sharers[0], saving, message)


def _whole_file(layout: Layout) -> Iterator[_Advice]:
    swollen = sum(e.stored - e.nbytes for e in layout.sharers if e.is_text and e.stored > e.nbytes)
    if swollen:
        message = (
            "Pickle's protocol 2 writes arrays as text, which is larger; save with `protocol=5`, "
            "or for torch.save, turn numpy's arrays into tensors."
        )
        yield _Advice("old-protocol", layout.root, swollen, message)
    if not any(place.role == "parameters" for place in layout.places):
        return
    for place in layout.places:
        if place.role == "optimizer" and is_optimizer(place.part):
            message = (
                "An optimiser's state is needed only to resume training; "
                "to share or serve the model, save its weights alone."
            )
            yield _Advice("optimizer-state", place, place.retained, message)


def _duplicates(layout: Layout, values: Mapping[Placement, Values]) -> Iterator[_Advice]:
    originals: dict[object, Placement] = {}
    for place, found in values.items():
        # A fresh optimiser's averages and a fresh model's biases are alike only until they train.
        if found.digest is None or place.role == "optimizer" or (place.role and found.is_zero):
            continue
        original = originals.setdefault((found.form, found.digest.digest()), place)
        if original is not place:
            message = (
                f"It has the same contents as {layout.path(original)}, so they are saved twice; "
                "if the two are meant to be one, save one."
            )
            yield _Advice("duplicate", place, place.held, message)


def _dtypes(values: Mapping[Placement, Values]) -> Iterator[_Advice]:
    for place, found in values.items():
        itemsize, size = found.view.dtype.itemsize, math.prod(found.view.shape)
        if (dtype := found.narrower) is not None:
            message = f"Every value fits {dtype} exactly; save it with `.astype('{dtype}')`."
            yield _Advice(
                "downcast", place, size * (itemsize - dtype.itemsize), message, str(dtype)
            )
        if found.nonzero is not None and found.nonzero <= _MOST_NONZERO * size:
            message = (
                f"Only {found.nonzero / size:.1%} of it is not zero; "
                "save it as a sparse array, or compress the file."
            )
            rows = found.view.shape[0] if len(found.view.shape) > 1 else 1
            as_csr = found.nonzero * (itemsize + 4) + 4 * (rows + 1)
            if 2 * as_csr <= place.held:
                yield _Advice("mostly-zero", place, place.held - as_csr, message)
