"""Says why other ways of sizing an object disagree with memdig."""

from collections.abc import Iterator, Mapping

from ..._model.records import ArrayInfo, Measurement, Node
from ..._model.units import format_size

_SMALLEST_GAP = 16 * 1024
_LARGE_RATIO = 1.25
_WRITE_WHOLE_BUFFERS = ("torch.", "pyarrow.")


def is_gap(larger: int, smaller: int) -> bool:
    return larger - smaller >= _SMALLEST_GAP and larger >= _LARGE_RATIO * smaller


def why_pickle_differs(
    report: Measurement, pickle_bytes: int, parts: Mapping[str, int | None]
) -> Iterator[str]:
    def matters(size: int) -> bool:
        return size >= max(_SMALLEST_GAP, max(pickle_bytes, report.total_bytes) // 10)

    rows = [row for row in report.arrays if row.nbytes is not None]
    dragging = [row for row in rows if row.type.startswith(_WRITE_WHOLE_BUFFERS)]
    copied = [row for row in rows if not row.type.startswith(_WRITE_WHOLE_BUFFERS)]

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
