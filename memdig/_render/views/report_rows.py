"""The rows that tables of a report show: one for each array, or one for each large part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..._model.nodes import all_nodes
from ..._model.paths import PathPattern
from ..._model.records import ArrayInfo, Measurement, Node, Stats
from ..text.terminal import PROMPT_ROWS, show_path, show_shape, with_count
from .autograd import graph_path
from .cells import common_shape, short_type, show_dtype
from .folding import Group, grouped, parts
from .other_parts import OtherPart, other_parts

# Beyond this many arrays, folds are read off the tree, whose size is bounded.
_MOST_READ = 1000
_SAMPLED = 30
_CROWD = 50
_FEW_BYTES = 16 * 1024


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
        rows += map(other_row, other_parts(report.root, smallest=smallest))
    rows.sort(key=lambda row: -row.size)
    return Rows(rows[:top], len(rows) - len(rows[:top]), covered - _size(rows[:top]))


def other_bytes_matter(report: Measurement) -> bool:
    other = report.total_bytes - report.array_bytes
    return other > (max(report.total_bytes // 5, _FEW_BYTES) if report.arrays else 0)


def folded_arrays(report: Measurement, arrays: Sequence[ArrayInfo]) -> list[Row]:
    weighed = ((array.path, array.held_bytes, array) for array in arrays)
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


def other_row(part: OtherPart) -> Row:
    node = part.node
    note = "outside arrays" if node.array_bytes else "the rest of it" if part.is_rest else ""
    return Row(
        path=node.path, size=part.size, count=node.count, type=short_type(node.type), note=note
    )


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
    gradients = sum(array.held_bytes for array in arrays if array.path.endswith(".grad"))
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


def _array_holders(node: Node) -> Iterator[tuple[str, int, Node]]:
    """Of a crowd that the tree cut short, only the large members are told apart."""
    least = node.array_bytes / _CROWD if node.omitted_count else 0
    apart = [child for child in node.children if child.array_bytes > least]
    if size := node.array_bytes - sum(child.array_bytes for child in apart):
        is_buffer = node.shared_by and node.path.endswith("<buffer>")
        yield node.shared_by[0] if is_buffer else node.path, size, node
    for child in apart:
        yield from _array_holders(child)
