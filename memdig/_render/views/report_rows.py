"""The rows and columns of a report's tables: a row for each array, or for each large part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..._model.autograd_paths import graph_path, is_gradient
from ..._model.nodes import all_nodes
from ..._model.paths import PathPattern
from ..._model.records import ArrayInfo, Measurement, Node, Stats
from ..._model.units import format_size
from .folding import NEARLY_ALL, Group, Weighed, column_form, grouped, parts
from .labels import (
    PROMPT_ROWS,
    STATS,
    common_shape,
    node_type,
    shorten,
    show_dtype,
    show_path,
    show_shape,
    show_stats,
    with_count,
)
from .summary import is_on_disk

# Beyond this many arrays, folds are read off the tree, whose size is bounded.
_MOST_READ = 1000
_SAMPLED = 30
_CROWD = 50
_FEW_BYTES = 16 * 1024
_LONGEST_ATTRIBUTE = 200


@dataclass(frozen=True, kw_only=True)
class Row:
    """`size` bytes at `count` places. Its text is not escaped. `nbytes` is None if unknown."""

    path: str
    size: int
    count: int = 1
    shape: str = ""
    dtype: str = ""
    type: str = ""  # of a part that is no array
    nbytes: int | None = None
    stats: Stats | None = None
    note: str = ""
    arrays: Sequence[ArrayInfo] = ()

    def label(self, width: int | None = None) -> str:
        return with_count(show_path(self.path, width), self.count)


class Rows(NamedTuple):
    """The rows to show, and the count and bytes of what they leave out."""

    shown: list[Row]
    more_count: int
    more_bytes: int


def single_rows(report: Measurement, top: int | None) -> Rows:
    """The largest arrays. With the rest, they add up to `array_bytes`."""
    shown = [array_row(array, report) for array in report.arrays[:top]]
    return Rows(shown, len(report.arrays) - len(shown), report.array_bytes - _size(shown))


def folded_rows(report: Measurement, top: int | None) -> Rows:
    """The largest parts. They cover the bytes outside arrays too, where those matter."""
    if len(report.arrays) <= PROMPT_ROWS:
        rows = single_rows(report, None).shown
    elif len(report.arrays) <= _MOST_READ:
        rows = folded_arrays(report, report.arrays)
    else:
        rows = _rows_from_tree(report, top)
    covered = report.array_bytes
    if other_bytes_matter(report):
        covered = report.total_bytes
        smallest = max((report.total_bytes - report.array_bytes) / 50, 1)
        rows += _other_rows(report.root, smallest)
    rows.sort(key=lambda row: -row.size)
    return Rows(rows[:top], len(rows) - len(rows[:top]), covered - _size(rows[:top]))


def other_bytes_matter(report: Measurement) -> bool:
    other = report.total_bytes - report.array_bytes
    return other > (max(report.total_bytes // 5, _FEW_BYTES) if report.arrays else 0)


def folded_arrays(report: Measurement, arrays: Sequence[ArrayInfo]) -> list[Row]:
    weighed = (Weighed(a, a.path, a.held_bytes, column_form(a)) for a in arrays)
    root = grouped(weighed, crowd=_CROWD, counts=_counts(report))
    return [_group_row(part, report) for part in parts(root)]


def array_row(array: ArrayInfo, report: Measurement) -> Row:
    return Row(
        path=array.path,
        size=array.held_bytes,
        shape=show_shape(array.shape),
        dtype=show_dtype(array.dtype),
        nbytes=array.nbytes,
        stats=array.stats,
        note=", ".join(_notes([array], report)),
        arrays=(array,),
    )


def other_row(node: Node, size: int, *, is_rest: bool) -> Row:
    """A node's bytes outside arrays. With `is_rest`, some of them have rows of their own."""
    note = "outside arrays" if node.array_bytes else "the rest of it" if is_rest else ""
    return Row(path=node.path, size=size, count=node.count, type=node_type(node), note=note)


def _other_rows(node: Node, smallest: float) -> list[Row]:
    """Rows for the bytes outside arrays. A fold stays whole, unless one child is nearly all."""
    size = node.retained_bytes - node.array_bytes
    least = max(smallest, NEARLY_ALL * size) if node.count > 1 else smallest
    large = [child for child in node.children if child.retained_bytes - child.array_bytes >= least]
    rows = [row for child in large for row in _other_rows(child, smallest)]
    size -= _size(rows)
    return [*rows, other_row(node, size, is_rest=bool(rows))] if size >= smallest else rows


def _size(rows: list[Row]) -> int:
    return sum(row.size for row in rows)


def _counts(report: Measurement) -> dict[str, int]:
    return {node.path: node.count for node in all_nodes(report.root) if node.count > 1}


def _group_row(group: Group[ArrayInfo], report: Measurement) -> Row:
    arrays = group.rows
    if len(arrays) == 1 and not group.is_graph:
        return replace(array_row(arrays[0], report), count=group.count)
    dtypes, sizes = {array.dtype for array in arrays}, [array.nbytes for array in arrays]
    is_like = not group.children and not group.is_graph
    return Row(
        path=group.path,
        size=group.weight,
        count=group.count,
        shape=common_shape({array.shape for array in arrays}) if is_like else "",
        dtype=show_dtype(dtypes.pop()) if len(dtypes) == 1 else "mixed",
        nbytes=None if None in sizes or group.is_graph else sum(filter(None, sizes)),
        stats=_range([array.stats for array in arrays]) if is_like else None,
        note=", ".join(filter(None, [group.makeup("array"), *_notes(arrays, report)])),
        arrays=arrays,
    )


def _range(every: list[Stats | None]) -> Stats | None:
    lows = [stats.min for stats in every if stats and stats.min is not None]
    highs = [stats.max for stats in every if stats and stats.max is not None]
    if None in every or not lows:
        return None
    return Stats(min=min(lows), max=max(highs), mean=None, std=None)


def _notes(arrays: Sequence[ArrayInfo], report: Measurement) -> Iterator[str]:
    """What is unusual about an array, or about all of several, in a few words."""
    first = arrays[0]
    if first.belongs_to and all(array.belongs_to == first.belongs_to for array in arrays):
        yield f"for {show_path(first.belongs_to)}"
    gradients = sum(array.held_bytes for array in arrays if is_gradient(array.path))
    if 0 < gradients < (held := sum(array.held_bytes for array in arrays)):
        yield f"{gradients / held:.0%} of it gradients"
    if all(array.is_view for array in arrays):
        yield "view"
    if len(report.by_kind) > 1 and {array.kind for array in arrays} == {first.kind} != {"heap"}:
        yield first.kind
    aliases = [alias for alias in first.aliases if graph_path(alias) is None]
    if len(arrays) == 1 and aliases:
        more = f" +{len(aliases) - 1}" if len(aliases) > 1 else ""
        yield f"also {show_path(aliases[0], 28)}{more}"
    if len(arrays) == 1 and first.storage:
        if first.storage.chunks:
            yield f"chunks {first.storage.chunks}"
        if first.storage.filters:
            yield "+".join(first.storage.filters)
    if nans := sum(array.stats.nan_count for array in arrays if array.stats):
        yield f"{nans:,} NaN"
    if infinities := sum(array.stats.inf_count for array in arrays if array.stats):
        yield f"{infinities:,} inf"


def _rows_from_tree(report: Measurement, top: int | None) -> list[Row]:
    """Only a few of the largest arrays are read, for the shapes and dtypes that the tree lacks."""
    root = grouped(_array_holders(report.root), crowd=_CROWD, counts=_counts(report))
    groups = sorted(parts(root), key=lambda group: -group.weight)
    rows = [Row(path=g.path, size=g.weight, count=g.count, note=g.makeup("part")) for g in groups]
    largest = report.arrays[:_SAMPLED]
    for at, row in enumerate(rows[:top]):
        pattern = PathPattern(row.path)
        inside = (a for a in largest if a.held_bytes <= row.size and pattern.covers(a.path))
        array = next(inside, None)
        if array and array.path == row.path and array.held_bytes == row.size:
            rows[at] = array_row(array, report)
        elif array and not row.note:
            form = f"{show_shape(array.shape)} {show_dtype(array.dtype)}".strip()
            rows[at] = replace(row, note=f"arrays such as {form}")
    return rows


def _array_holders(node: Node) -> Iterator[Weighed[Node]]:
    """The nodes' own array bytes. Where the tree omits siblings, the small ones go with them."""
    least = node.array_bytes / _CROWD if node.omitted_count else 0
    apart = [child for child in node.children if child.array_bytes > least]
    if size := node.array_bytes - sum(child.array_bytes for child in apart):
        is_buffer = node.shared_by and node.path.endswith("<buffer>")
        yield Weighed(node, node.shared_by[0] if is_buffer else node.path, size)
    for child in apart:
        yield from _array_holders(child)


class Column(NamedTuple):
    """`align` is "l" or "r". The cells are not escaped."""

    header: str
    align: str
    cells: Sequence[str]


def size_headers(report: Measurement) -> tuple[str, str]:
    """Plain words for an array's `held_bytes` and its `nbytes`."""
    return ("on disk", "loaded") if is_on_disk(report) else ("memory", "as a copy")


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


def array_annotations(array: ArrayInfo) -> list[str]:
    """What a store says of an array: its attributes and the counts of its values."""
    found = _attributes(array)
    if array.value_counts:
        counts = (f"{value!r} ×{count:,}" for value, count in array.value_counts.items())
        found.append(f"values: {', '.join(counts)}")
    return found


def node_annotations(report: Measurement) -> list[tuple[str, str]]:
    """A path and a text, for each link and for each attribute of a group."""
    return [
        (node.path, text)
        for node in all_nodes(report.root)
        for text in [*([f"-> {node.link}"] if node.link else []), *_attributes(node)]
    ]


def _attributes(owner: ArrayInfo | Node) -> list[str]:
    attrs = owner.attrs or {}
    return [shorten(f"@{name} = {value!r}", _LONGEST_ATTRIBUTE) for name, value in attrs.items()]
