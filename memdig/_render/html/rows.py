"""The data of a page's table: every single row, and the folds that can stand for them.

A column lists its distinct values once, in sorted order, and each row holds a position in that
list. The page stays small, and the browser sorts by position, exactly even past 2**53 bytes.
"""

import re
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

from ..._model.diff_records import Change, Comparison
from ..._model.nodes import all_nodes, other_bytes
from ..._model.records import Measurement
from ..._model.units import format_size
from ..views.change_rows import ChangeRow, folded_changes, single_changes
from ..views.labels import STATS, printable, show_path, show_stats, signed_size
from ..views.report_rows import (
    Row,
    array_annotations,
    array_row,
    folded_arrays,
    other_row,
    size_headers,
)

Column = dict[str, Any]
R = TypeVar("R", Row, ChangeRow)

_SINGLE, _FOLD, _OUTSIDE_ARRAYS = range(3)  # as in table.js


class _Entry(NamedTuple, Generic[R]):
    row: R
    kind: int
    value: int
    place: str  # the path by which the chart finds it
    fold: R | None = None


def report_table(report: Measurement, *, si: bool) -> dict[str, Any]:
    entries: list[_Entry[Row]] = []
    for row in folded_arrays(report, list(report.arrays)):
        if len(row.arrays) == 1:
            entries.append(_Entry(row, _SINGLE, row.size, row.path))
        else:
            entries.append(_Entry(row, _FOLD, row.size, row.path))
            members = (array_row(array, report) for array in row.arrays)
            entries += (
                _Entry(member, _SINGLE, member.size, member.path, row) for member in members
            )
    for node in all_nodes(report.root):
        if size := other_bytes(node):
            part = other_row(node, size, is_rest=bool(node.children))
            entries.append(_Entry(part, _OUTSIDE_ARRAYS, size, node.path))
    entries.sort(key=lambda entry: -entry.value)
    return _table(entries, _report_columns(report, [entry.row for entry in entries], si))


def diff_table(diff: Comparison, changes: Sequence[Change], *, si: bool) -> dict[str, Any]:
    entries: list[_Entry[ChangeRow]] = []
    for row in folded_changes(diff, changes):
        if len(row.members) == 1:
            entries.append(_Entry(row, _SINGLE, row.delta_bytes, row.members[0].path))
        else:
            entries.append(_Entry(row, _FOLD, row.delta_bytes, row.path))
            members = single_changes(row.members)
            entries += (_Entry(m, _SINGLE, m.delta_bytes, m.path, row) for m in members)
    entries.sort(key=lambda entry: -abs(entry.value))
    rows = [entry.row for entry in entries]
    columns = [
        _size_column("before", [row.before_bytes for row in rows], si),
        _size_column("after", [row.after_bytes for row in rows], si),
        _size_column("change", [e.value for e in entries], si, show=signed_size, style="delta"),
        _column("note", [row.note for row in rows], printable, "text"),
    ]
    return _table(entries, columns)


def _table(entries: list[_Entry[R]], columns: list[Column]) -> dict[str, Any]:
    numbers = {id(entry.row): at for at, entry in enumerate(entries) if entry.kind == _FOLD}
    labels = [entry.row.label() for entry in entries]
    places = (show_path(entry.place) for entry in entries)
    return {
        "columns": [_column("path", labels, str, "path"), *columns],
        "kinds": [entry.kind for entry in entries],
        "values": [entry.value for entry in entries],
        "folds": [numbers.get(id(entry.fold), -1) for entry in entries],
        "places": {at: place for at, place in enumerate(places) if place != labels[at]},
    }


def _report_columns(report: Measurement, rows: list[Row], si: bool) -> list[Column]:
    held, own = size_headers(report)
    columns = [
        _column("shape", [row.shape for row in rows], str, "shape", _shape_rank),
        _column("type", [row.dtype or row.type for row in rows], printable, "text"),
        _size_column(held, [row.size for row in rows], si),
    ]
    if any(len(row.arrays) == 1 and row.nbytes != row.size for row in rows):
        columns.append(_size_column(own, [row.nbytes for row in rows], si))
    if any(row.stats for row in rows):
        texts = [show_stats(row.stats) for row in rows]
        for at, name in enumerate(STATS):
            columns.append(
                _column(name, [cells[at] or None for cells in texts], str, "number", float)
            )
    return [*columns, _column("note", list(map(_note, rows)), printable, "text")]


def _note(row: Row) -> str:
    annotations = array_annotations(row.arrays[0]) if len(row.arrays) == 1 else []
    return ", ".join(filter(None, [row.note, *annotations]))


def _shape_rank(shape: str) -> tuple[int, str]:
    return prod(map(int, re.findall("[0-9]+", shape))), shape


def _column(
    name: str,
    values: list[Any],
    show: Callable[[Any], str],
    style: str,
    key: Callable[[Any], Any] | None = None,
) -> Column:
    """A value that is None makes an empty cell, and sorts first."""
    distinct = _distinct(values, key)
    position = {value: at for at, value in enumerate([None, *distinct])}
    return {
        "name": name,
        "style": style,
        "labels": ["", *map(show, distinct)],
        "rows": [position[value] for value in values],
    }


def _size_column(
    name: str,
    sizes: list[int | None],
    si: bool,
    *,
    show: Callable[..., str] = format_size,
    style: str = "number",
) -> Column:
    sized = _column(name, sizes, lambda size: show(size, si=si), style)
    sized["labels"][0] = "-"
    return sized | {"hints": ["", *(f"{size:,} bytes" for size in _distinct(sizes, None))]}


def _distinct(values: list[Any], key: Callable[[Any], Any] | None) -> list[Any]:
    return sorted(set(values) - {None}, key=key)
