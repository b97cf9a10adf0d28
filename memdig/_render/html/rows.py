"""The data of a page's table: every single row, and the folds that can stand for them.

A column lists its distinct values once, in sorted order, and each row holds a position in that
list. The page stays small, and the browser sorts by position, exactly even past 2**53 bytes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

from ..._model.diff_records import Change, Comparison
from ..._model.nodes import all_nodes, other_bytes
from ..._model.records import Measurement, Node
from ..._model.steps import split_steps
from ..._model.units import format_size
from ..views.change_rows import ChangeRow, folded_changes, single_changes
from ..views.homes import Home, Region, array_homes
from ..views.labels import STATS, counted, printable, show_path, show_stats, signed_size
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
    path: str  # the row's label may have a count, or name the items of the part that changed
    home: Hashable = None  # by which the chart finds it
    fold: R | None = None
    other_paths: Sequence[str] = ()
    parameter: str | None = None  # of an optimiser's state


def report_table(
    report: Measurement, root: Node, *, si: bool
) -> tuple[dict[str, Any], dict[Home, list[int]]]:
    """The table, and the numbers of its rows by where they are under `root`, the shown tree."""
    arrays = list(report.arrays)
    homes, other_paths = array_homes(root, arrays), _other_paths(root)

    def single(row: Row, fold: Row | None = None) -> _Entry[Row]:
        (array,) = row.arrays
        others = [*array.aliases, *other_paths(array.path)]
        home = homes[array.path]
        return _Entry(row, _SINGLE, row.size, row.path, home, fold, others, array.belongs_to)

    entries: list[_Entry[Row]] = []
    for row in folded_arrays(report, arrays):
        if len(row.arrays) == 1:
            entries.append(single(row))
        else:
            entries.append(_Entry(row, _FOLD, row.size, row.path))
            entries += (single(array_row(array, report), row) for array in row.arrays)
    in_arrays: Counter[Home] = Counter()
    for array in arrays:
        in_arrays[homes[array.path]] += array.held_bytes
    for node in all_nodes(root):
        for region, row in _rows_outside_arrays(node, in_arrays[Home.of(node, Region.OMITTED)]):
            home, others = Home.of(node, region), other_paths(node.path)
            entries.append(_Entry(row, _OUTSIDE_ARRAYS, row.size, node.path, home, None, others))
    entries.sort(key=lambda entry: -entry.value)
    return _table(entries, _report_columns(report, [entry.row for entry in entries], si))


def _rows_outside_arrays(node: Node, in_omitted_arrays: int) -> Iterator[tuple[Region, Row]]:
    size = other_bytes(node)
    if omitted := min(max(node.omitted_bytes - in_omitted_arrays, 0), size):
        note = f"outside arrays, in {counted(node.omitted_count, 'smaller part')}"
        yield Region.OMITTED, Row(path=node.path, size=omitted, count=node.count, note=note)
    if size > omitted or node.link:
        row = other_row(node, size - omitted, is_rest=bool(node.children or omitted))
        yield Region.ITSELF, replace(row, note=f"-> {node.link}") if node.link else row


def _other_paths(root: Node) -> Callable[[str], list[str]]:
    """Gives the paths that also lead to a part: through a link, or another holder of a parent."""
    others: dict[str, list[str]] = defaultdict(list)
    for node in all_nodes(root):
        if node.link:
            others[node.link].append(node.path)
        elif node.count == 1 and node.path in node.shared_by:
            others[node.path] += (path for path in node.shared_by if path != node.path)

    def of(path: str) -> list[str]:
        starts = accumulate(split_steps(path)) if others else ()
        return [other + path[len(start) :] for start in starts for other in others.get(start, ())]

    return of


def diff_table(
    diff: Comparison, changes: Sequence[Change], *, si: bool
) -> tuple[dict[str, Any], dict[Change, list[int]]]:
    """The table, and the number of each change's row."""
    arrays = {array.path: array for side in (diff.before, diff.after) for array in side.arrays}

    def single(row: ChangeRow, fold: ChangeRow | None = None) -> _Entry[ChangeRow]:
        (change,) = row.members
        array = arrays.get(change.path)
        others, parameter = (array.aliases, array.belongs_to) if array else ((), None)
        if parameter:
            row = replace(row, note=f"for {show_path(parameter)}, {row.note}".removesuffix(", "))
        return _Entry(row, _SINGLE, row.delta_bytes, change.path, change, fold, others, parameter)

    entries: list[_Entry[ChangeRow]] = []
    for row in folded_changes(diff, changes):
        if len(row.members) == 1:
            entries.append(single(row))
        else:
            entries.append(_Entry(row, _FOLD, row.delta_bytes, row.path))
            entries += (single(member, row) for member in single_changes(row.members))
    entries.sort(key=lambda entry: -abs(entry.value))
    rows = [entry.row for entry in entries]
    columns = [
        _size_column("before", [row.before_bytes for row in rows], si),
        _size_column("after", [row.after_bytes for row in rows], si),
        _size_column("change", [e.value for e in entries], si, show=signed_size, style="delta"),
        _column("note", [row.note for row in rows], printable, "text", _natural),
    ]
    return _table(entries, columns)


def _table(
    entries: list[_Entry[R]], columns: list[Column]
) -> tuple[dict[str, Any], dict[Any, list[int]]]:
    numbers = {id(entry.row): at for at, entry in enumerate(entries) if entry.kind == _FOLD}
    labels = [entry.row.label() for entry in entries]
    paths = (show_path(entry.path) for entry in entries)
    by_home = defaultdict(list)
    for at, entry in enumerate(entries):
        by_home[entry.home].append(at)
    table = {
        "columns": [_column("path", labels, str, "path", _natural), *columns],
        "kinds": [entry.kind for entry in entries],
        "values": [entry.value for entry in entries],
        "folds": [numbers.get(id(entry.fold), -1) for entry in entries],
        "paths": {at: path for at, path in enumerate(paths) if path != labels[at]},
        "parameters": {at: show_path(e.parameter) for at, e in enumerate(entries) if e.parameter},
        "otherPaths": {
            at: list(dict.fromkeys(map(show_path, entry.other_paths)))
            for at, entry in enumerate(entries)
            if entry.other_paths
        },
    }
    return table, by_home


def _report_columns(report: Measurement, rows: list[Row], si: bool) -> list[Column]:
    held, own = size_headers(report)
    columns = [
        _column("shape", [row.shape for row in rows], str, "shape", _shape_rank),
        _column("type", [row.dtype or row.type for row in rows], printable, "text", _natural),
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
    return [*columns, _column("note", list(map(_note, rows)), printable, "text", _natural)]


def _note(row: Row) -> str:
    annotations = array_annotations(row.arrays[0]) if len(row.arrays) == 1 else []
    return ", ".join(filter(None, [row.note, *annotations]))


def _natural(text: str) -> tuple[str, str]:
    """Sorts "key2" before "key10"."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), text), text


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
