"""The length of an object's pickle, and why that and other sizes disagree with memdig's."""

import mmap
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..._model.records import ArrayInfo, Measurement, Node
from ..._model.units import format_size
from ..._runtime import ndarrays
from ..._runtime.cpython import classes
from .. import adapters

PROTOCOL = 5

_WORTH_A_STAND_IN = 1 << 20
_PICKLE_HOOKS = ("__reduce__", "__reduce_ex__")
_SMALLEST_GAP = 16 * 1024
_LARGE_RATIO = 1.25


class _Sink:
    def __init__(self) -> None:
        self.length = 0

    def write(self, data: Any) -> None:
        self.length += memoryview(data).nbytes


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """Where numpy would copy an array's data to write it, write as many untouched pages."""
        if not classes.is_a(obj, np.ndarray) or not _would_be_copied(obj):
            return NotImplemented
        values = ndarrays.plain(obj)
        recipe: Any = np.empty(0).__reduce__()
        rebuild, (_, *arguments), _ = recipe
        blank = pickle.PickleBuffer(mmap.mmap(-1, values.nbytes, access=mmap.ACCESS_READ))
        state = (1, values.shape, values.dtype, bool(values.flags.fnc), blank)
        return rebuild, (type(obj), *arguments), state


def _would_be_copied(obj: ndarrays.Array) -> bool:
    cls, values = type(obj), ndarrays.plain(obj)
    if values.nbytes < _WORTH_A_STAND_IN or values.dtype.hasobject:
        return False
    if any(classes.lookup(cls, hook) is not vars(np.ndarray)[hook] for hook in _PICKLE_HOOKS):
        return False
    return cls is not np.ndarray or not values.flags.forc or values.dtype.kind in "mM"


def pickle_length(obj: object, protocol: int = PROTOCOL) -> int:
    """It runs the object's pickling code, and raises whatever that raises."""
    sink = _Sink()
    (_Pickler if protocol >= 5 else pickle.Pickler)(sink, protocol).dump(obj)
    return sink.length


def pickled_state(obj: object) -> dict[Any, Any] | None:
    """The attributes that pickling writes, if the object pickles as attributes."""
    try:
        state = obj.__reduce_ex__(PROTOCOL)[2]
    except Exception:
        return None
    if type(state) is tuple and len(state) == 2 and type(state[1]) is dict:  # with slots
        return {**state[0], **state[1]} if type(state[0]) is dict else state[1]
    return state if type(state) is dict else None


def is_gap(larger: int, smaller: int) -> bool:
    return larger - smaller >= _SMALLEST_GAP and larger >= _LARGE_RATIO * smaller


def why_pickle_differs(
    report: Measurement, pickle_bytes: int, parts: Mapping[str, int | None]
) -> Iterator[str]:
    def matters(size: int) -> bool:
        return size >= max(_SMALLEST_GAP, max(pickle_bytes, report.total_bytes) // 10)

    rows = [row for row in report.arrays if row.nbytes is not None]
    write_whole_buffers = ("pyarrow.", *adapters.hooks("PICKLES_WHOLE_BUFFERS"))
    dragging = [row for row in rows if row.type.startswith(write_whole_buffers)]
    copied = [row for row in rows if not row.type.startswith(write_whole_buffers)]

    extra, path = _excess(copied, -1)
    if matters(extra) and pickle_bytes > extra // 2:
        yield f"Pickle writes views out as copies, which adds {format_size(extra)}; see {path}."
    extra, path = _excess(dragging, 1)
    if matters(extra) and pickle_bytes > extra // 2:
        yield (
            f"A slice drags its whole storage into the pickle, {format_size(extra)} more than it "
            f"needs; see {path}, and copy it first."
        )
    pinned, path = _excess(copied, 1)
    if matters(pinned):
        yield (
            f"Views keep {format_size(pinned)} alive that pickle does not write, as it writes only "
            f"their elements; see {path}."
        )
    if not is_gap(report.total_bytes - pinned, pickle_bytes):
        return
    dropped = {
        node.path: node.array_bytes - (parts[node.path] or 0)
        for node in report.root.children
        if parts.get(node.path) is not None and not _only_pins(node, copied)
    }
    dropped |= {
        node.path: node.retained_bytes for node in report.root.children if parts.get(node.path) == 0
    }
    paths = sorted((path for path in dropped if matters(dropped[path])), key=dropped.__getitem__)
    if paths:
        size = format_size(sum(dropped[path] for path in paths))
        yield f"Pickling drops {size} of state, at {', '.join(paths[::-1][:3])}."
    elif matters(lost := report.array_bytes - pinned - pickle_bytes):
        yield f"Pickling drops {format_size(lost)} of state, such as gradients or caches."
    elif matters(report.total_bytes - report.array_bytes):
        yield "Pickle writes small objects without the headers and spare room they have in memory."


def _excess(rows: list[ArrayInfo], sign: int) -> tuple[int, str]:
    """How much more (or with -1, less) the rows hold than their elements, and the worst path."""
    gaps = {row.path: sign * (row.held_bytes - (row.nbytes or 0)) for row in rows}
    worst = max(gaps, key=gaps.__getitem__, default="")
    return sum(gap for gap in gaps.values() if gap > 0), worst or "the object itself"


def _only_pins(node: Node, rows: list[ArrayInfo]) -> bool:
    pinned, _ = _excess([row for row in rows if row.path.startswith(node.path)], 1)
    return pinned * 2 > node.array_bytes


def why_others_differ(
    report: Measurement, getsizeof_bytes: int | None, pympler_bytes: int | None
) -> Iterator[str]:
    total = report.total_bytes
    if getsizeof_bytes is not None and total >= _LARGE_RATIO * getsizeof_bytes:
        yield "sys.getsizeof counts the outer object alone, not what it refers to."
    if pympler_bytes is not None and is_gap(total, pympler_bytes):
        yield (
            "pympler misses memory held in C or behind arrays and functions, and stops 100 "
            "references deep."
        )
    elif pympler_bytes is not None and is_gap(pympler_bytes, total):
        yield "pympler counts some shared memory more than once, and the dicts it gives instances."
