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
from ..changes import change_note, signed_size
from ..table import array_note, show_number
from ..terminal import printable, show_path, show_shape

Column = dict[str, Any]


def array_columns(report: Measurement, *, si: bool) -> list[Column]:
    arrays = list(report.arrays)
    mixed = len(report.by_kind) > 1
    columns = [
        _column("path", [array.path for array in arrays], show_path, "path"),
        _column("shape", [a.shape for a in arrays], show_shape, "shape", lambda s: (prod(s), s)),
        _column("dtype", [array.dtype for array in arrays], printable, "text"),
        _bytes("held", [array.held_bytes for array in arrays], si),
    ]
    if any(array.nbytes != array.held_bytes for array in arrays):
        columns.append(_bytes("elements", [a.nbytes for a in arrays], si, missing="unknown"))
    if any(array.stats for array in arrays):
        for name in ("min", "max", "mean", "std"):
            values = [getattr(array.stats, name, None) for array in arrays]
            columns.append(_column(name, values, show_number, "number"))
    notes = [
        ", ".join(filter(None, [array_note(array, show_kind=mixed), *array_annotations(array)]))
        for array in arrays
    ]
    return [*columns, _column("note", notes, printable, "text")] if any(notes) else columns


def change_columns(rows: Sequence[Change], *, si: bool) -> list[Column]:
    return [
        _column("path", [row.path for row in rows], show_path, "path"),
        _bytes("before", [row.before_bytes for row in rows], si),
        _bytes("after", [row.after_bytes for row in rows], si),
        _bytes("change", [row.delta_bytes for row in rows], si, show=signed_size, style="delta"),
        _column("note", [change_note(row) for row in rows], printable, "text"),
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
