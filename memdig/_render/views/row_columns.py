"""The columns of a report's table, the same in text and in Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._model.records import Measurement
from ..._model.units import format_size
from .cells import STATS, show_stats
from .report_rows import Row, Rows


class Column(NamedTuple):
    """`align` is "l" or "r". The cells are not escaped."""

    header: str
    align: str
    cells: Sequence[str]


def size_headers(report: Measurement) -> tuple[str, str]:
    """Plain words for an array's `held_bytes` and its `nbytes`."""
    return ("on disk", "loaded") if set(report.by_kind) == {"disk"} else ("memory", "as a copy")


def columns(report: Measurement, rows: Sequence[Row], *, si: bool) -> list[Column]:
    """The columns after the path. One that says nothing is left out."""

    def own_size(row: Row) -> str:
        if row.nbytes is None:
            return "unknown" if len(row.arrays) == 1 else ""
        return format_size(row.nbytes, si=si)

    held, own = size_headers(report)
    noticeable = report.total_bytes / 100
    differs = any(
        len(row.arrays) == 1 if row.nbytes is None else abs(row.nbytes - row.size) > noticeable
        for row in rows
    )
    kind = "type" if any(row.type for row in rows) else "dtype"
    stats = [show_stats(row.stats) for row in rows]
    found = [
        Column("shape", "l", [row.shape for row in rows]),
        Column(kind, "l", [row.dtype or row.type for row in rows]),
        Column(held, "r", [format_size(row.size, si=si) for row in rows]),
        Column(own, "r", list(map(own_size, rows)) if differs else []),
        *(Column(name, "r", [cells[at] for cells in stats]) for at, name in enumerate(STATS)),
        Column("note", "l", [row.note for row in rows]),
    ]
    return [column for column in found if any(column.cells)]


def rest_line(rows: Rows, *, si: bool) -> str:
    """What the rows leave out. It is empty if that is nothing."""
    size = format_size(rows.more_bytes, si=si)
    if rows.more_count:
        return f"… {rows.more_count:,} more, {size}"
    return f"… the rest, {size}" if rows.more_bytes else ""
