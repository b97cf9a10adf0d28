"""One pass over a model's data, for its statistics and for ways to store it in less."""

import contextlib
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.progress import Progress
from ..._model.records import Stats
from ..._values.data_advice import narrowest_dtype
from ..._values.stats import Array, blocks
from ..request import Request
from ..summary import Summary
from .contents import axes_of, is_readable, pieces
from .layout import Placement
from .parts import Extent, View
from .streams import Stream

_SMALLEST_ADVISED = 1024


class Values:
    """What is known so far of the elements of one array, or the bytes of one blob."""

    def __init__(self, place: Placement, view: View, request: Request) -> None:
        self.view, array = view, place.part.array
        axes = axes_of(view)
        self._repeats = math.prod(view.shape) // math.prod(side for _, side in axes)
        asked = Request() if array is None else request
        self.summary = Summary(asked, view.shape, view.dtype, bits_of=view.bits_of)
        # Two arrays can be compared as they lie only if their axes lie in the same order.
        moving = [s for s, side in zip(view.strides, view.shape, strict=True) if side > 1]
        order = tuple(sorted(range(len(moving)), key=lambda at: -moving[at]))
        self.form = view.shape, array and array.dtype, view.dtype.str, order, self._repeats
        self.is_advised = request.analyze and not place.is_view and place.held >= _SMALLEST_ADVISED
        self.digest: hashlib.blake2b | None = None
        self.is_zero = True  # known only where there is a digest
        # What compression would make of another dtype cannot be told, and tensors are for training.
        may_change = (
            self.is_advised
            and array is not None
            and not (array.is_tensor or view.bits_of or _is_rigid(place))
            and (view.extent.stream is None or view.extent.stream.codec is None)
            and view.dtype.kind in "biuf"
        )
        self.narrower: np.dtype[Any] | None = np.dtype(bool) if may_change else None
        self.nonzero: int | None = 0 if may_change else None

    def add(self, piece: Array) -> None:
        self.summary.add(piece, repeats=self._repeats)
        if self.digest is not None:
            for block in blocks(piece):
                self.digest.update(content := block.tobytes())
                self.is_zero = self.is_zero and content.count(0) == len(content)
        if self.nonzero is not None:
            self.nonzero += int(np.count_nonzero(piece))
        if self.narrower is not None:
            self.narrower = _wide_enough(self.narrower, piece)


def _is_rigid(place: Placement) -> bool:
    return place.part.is_rigid or (place.parent is not None and place.parent.part.is_rigid)


def read_values(places: Sequence[Placement], request: Request) -> dict[Placement, Values]:
    views = ((place, _view_of(place)) for place in places)
    found = {place: Values(place, v, request) for place, v in views if v and is_readable(v)}
    forms = Counter(values.form for values in found.values() if values.is_advised)
    by_stream: dict[Stream | None, dict[Extent, list[Values]]] = defaultdict(dict)
    for values in found.values():
        if values.is_advised and forms[values.form] > 1:
            values.digest = hashlib.blake2b()
        if values.summary.wanted or values.digest is not None:
            extent = values.view.extent
            stream = extent.stream if extent.content is None else None
            by_stream[stream].setdefault(extent, []).append(values)
    total = sum(extent.nbytes for extents in by_stream.values() for extent in extents)
    with Progress("Reading", total) as progress:
        for stream, extents in by_stream.items():
            with contextlib.nullcontext() if stream is None else stream.open() as cursor:
                for extent in sorted(extents, key=lambda each: each.start):
                    sharers = extents[extent]
                    for at, piece in pieces([values.view for values in sharers], cursor):
                        sharers[at].add(piece)
                        progress.advance(piece.nbytes)
    return found


def _view_of(place: Placement) -> View | None:
    if place.part.array is not None:
        return place.part.array.view
    if (blob := place.part.blob) is None or blob.is_text:
        return None
    return View(extent=blob, shape=(blob.nbytes,), strides=(1,), dtype=np.dtype(np.uint8))


def _wide_enough(so_far: np.dtype[Any], piece: Array) -> np.dtype[Any] | None:
    """A dtype, smaller than the piece's, that holds its values and those that `so_far` does."""
    low, high = piece.min().item(), piece.max().item()
    if not (math.isfinite(low) and math.isfinite(high)):
        low = high = None
    needed = narrowest_dtype(piece, Stats(min=low, max=high, mean=None, std=None))
    if needed is None:
        return None
    both = np.promote_types(so_far, needed)
    return both if both.itemsize < piece.itemsize else None
