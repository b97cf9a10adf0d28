"""The data of a page's table.

A column lists its distinct values once, in sorted order, and each row holds a position in that
list. The page stays small, and the browser sorts by position, exactly even past 2**53 bytes.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from ..._model.diff_records import Change
from ..._model.records import Measurement
from ..._model.units import format_size
from ..annotations import array_annotations
from ..cells import STATS, show_dtype, show_stats
from ..change_rows import single_changes
from ..report_rows import array_row
from ..row_columns import size_headers
from ..terminal import printable, show_path, show_shape, signed_size

Column = dict[str, Any]


def array_columns(report: Measurement, *, si: bool) -> list[Column]:
    arrays = list(report.arrays)
    held, own = size_headers(report)
    columns = [
        _column("path", [array.path for array in arrays], show_path, "path"),
        _column("shape", [a.shape for a in arrays], show_shape, "shape", lambda s: (prod(s), s)),
        _column("dtype", [show_dtype(array.dtype) for array in arrays], printable, "text"),
        _bytes(held, [array.held_bytes for array in arrays], si),
    ]
    if any(array.nbytes != array.held_bytes for array in arrays):
        columns.append(_bytes(own, [a.nbytes for a in arrays], si, missing="unknown"))
    if any(array.stats for array in arrays):
        texts = [show_stats(array.stats) for array in arrays]
        for at, name in enumerate(STATS):
            cells = [row[at] or None for row in texts]
            columns.append(_column(name, cells, str, "number", float))
    notes = [
        ", ".join(filter(None, [array_row(array, report).note, *array_annotations(array)]))
        for array in arrays
    ]
    return [*columns, _column("note", notes, printable, "text")] if any(notes) else columns


def change_columns(rows: Sequence[Change], *, si: bool) -> list[Column]:
    return [
        _column("path", [row.path for row in rows], show_path, "path"),
        _bytes("before", [row.before_bytes for row in rows], si),
        _bytes("after", [row.after_bytes for row in rows], si),
        _bytes("change", [row.delta_bytes for row in rows], si, show=signed_size, style="delta"),
        _column("note", [row.note for row in single_changes(rows)], printable, "text"),
    ]


def _bytes(
    name: str,
    sizes: list[int | None],
    si: bool,
    *,
    show: Callable[..., str] = format_size,
    style: str = "number",
    missing: str = "-",
) -> Column:
    column = _column(name, sizes, lambda size: show(size, si=si), style)
    column["labels"][0] = missing
    column["hints"] = ["", *(f"{size:,} bytes" for size in _distinct(sizes, None))]
    return column


def _column(
    name: str,
    values: list[Any],
    show: Callable[[Any], str],
    style: str,
    key: Callable[[Any], Any] | None = None,
) -> Column:
    distinct = _distinct(values, key)
    position = {value: at for at, value in enumerate([None, *distinct])}
    return {
        "name": name,
        "style": style,
        "labels": ["", *map(show, distinct)],
        "rows": [position[value] for value in values],
    }


def _distinct(values: list[Any], key: Callable[[Any], Any] | None) -> list[Any]:
    return sorted(set(values) - {None}, key=key)
