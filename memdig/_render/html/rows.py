"""The rows of a page's table: every single one, and the folds that can stand for them."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

from ..._model.diff_records import Change, Comparison
from ..._model.nodes import all_nodes, other_bytes
from ..._model.records import Measurement
from ..text.terminal import printable, show_path, signed_size
from ..views.annotations import array_annotations
from ..views.cells import STATS, show_stats
from ..views.change_rows import ChangeRow, folded_changes, single_changes
from ..views.other_parts import OtherPart
from ..views.report_rows import Row, array_row, folded_arrays, other_row
from ..views.row_columns import size_headers
from .columns import Column, column, size_column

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
            part = other_row(OtherPart(node, size, is_rest=bool(node.children)))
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
        size_column("before", [row.before_bytes for row in rows], si),
        size_column("after", [row.after_bytes for row in rows], si),
        size_column("change", [e.value for e in entries], si, show=signed_size, style="delta"),
        column("note", [row.note for row in rows], printable, "text"),
    ]
    return _table(entries, columns)


def _table(entries: list[_Entry[R]], columns: list[Column]) -> dict[str, Any]:
    numbers = {id(entry.row): at for at, entry in enumerate(entries) if entry.kind == _FOLD}
    labels = [entry.row.label() for entry in entries]
    places = (show_path(entry.place) for entry in entries)
    return {
        "columns": [column("path", labels, str, "path"), *columns],
        "kinds": [entry.kind for entry in entries],
        "values": [entry.value for entry in entries],
        "folds": [numbers.get(id(entry.fold), -1) for entry in entries],
        "places": {at: place for at, place in enumerate(places) if place != labels[at]},
    }


def _report_columns(report: Measurement, rows: list[Row], si: bool) -> list[Column]:
    held, own = size_headers(report)
    columns = [
        column("shape", [row.shape for row in rows], str, "shape", _shape_rank),
        column("type", [row.dtype or row.type for row in rows], printable, "text"),
        size_column(held, [row.size for row in rows], si),
    ]
    if any(len(row.arrays) == 1 and row.nbytes != row.size for row in rows):
        columns.append(size_column(own, [row.nbytes for row in rows], si))
    if any(row.stats for row in rows):
        texts = [show_stats(row.stats) for row in rows]
        for at, name in enumerate(STATS):
            columns.append(
                column(name, [cells[at] or None for cells in texts], str, "number", float)
            )
    return [*columns, column("note", list(map(_note, rows)), printable, "text")]


def _note(row: Row) -> str:
    annotations = array_annotations(row.arrays[0]) if len(row.arrays) == 1 else []
    return ", ".join(filter(None, [row.note, *annotations]))


def _shape_rank(shape: str) -> tuple[int, str]:
    return prod(map(int, re.findall("[0-9]+", shape))), shape
