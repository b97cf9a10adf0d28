"""Matching two reports by path."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from .._model.diff_records import Change
from .._model.nodes import all_nodes
from .._model.records import ArrayInfo, Measurement
from .._model.steps import split_steps
from .._model.summary_rows import summed_like
from .other_bytes import other_rows


def compare(before: Measurement, after: Measurement, *, unchanged: bool) -> tuple[Change, ...]:
    """Rows that do not overlap, largest change first. With `unchanged`, they cover every byte."""
    old = {array.path: array for array in before.arrays}
    new = {array.path: array for array in after.arrays}
    array_paths = old.keys() | new.keys()
    old, new = summed_like(old, new), summed_like(new, old)
    new_path = _follow_moves(_references(before, old), _references(after, new))
    rows = [
        _array_row(was, now)
        for was, now in _pairs(old, new, new_path)
        if unchanged or _facts(was) != _facts(now)
    ]
    rows += [
        row
        for row in other_rows(before.root, after.root, new_path, array_paths)
        if row.delta_bytes or (unchanged and row.after_bytes)
    ]
    return tuple(sorted(rows, key=_rank))


def _rank(row: Change) -> tuple[int, bool, int, str]:
    before = (row.before_bytes, row.before_dtype, row.before_shape, row.before_kind)
    after = (row.after_bytes, row.after_dtype, row.after_shape, row.after_kind)
    return -abs(row.delta_bytes), before == after, -(row.after_bytes or 0), row.path


def _facts(array: ArrayInfo | None) -> object:
    return array and (array.held_bytes, array.dtype, array.shape, array.kind)


def _pairs(
    old: dict[str, ArrayInfo], new: dict[str, ArrayInfo], new_path: Callable[[str], str]
) -> Iterator[tuple[ArrayInfo | None, ArrayInfo | None]]:
    added = {path: array for path, array in new.items() if path not in old}
    for path, array in old.items():
        yield array, new[path] if path in new else added.pop(new_path(path), None)
    for array in added.values():
        yield None, array


def _array_row(was: ArrayInfo | None, now: ArrayInfo | None) -> Change:
    latest = now or was
    assert latest is not None
    return Change(
        path=latest.path,
        is_array=True,
        before_bytes=was.held_bytes if was else None,
        after_bytes=now.held_bytes if now else None,
        before_dtype=was.dtype if was else None,
        after_dtype=now.dtype if now else None,
        before_shape=was.shape if was else None,
        after_shape=now.shape if now else None,
        before_kind=was.kind if was else None,
        after_kind=now.kind if now else None,
    )


def _references(report: Measurement, arrays: dict[str, ArrayInfo]) -> dict[str, tuple[str, ...]]:
    """For each path in a report, the other paths that lead to the same thing."""
    references = {node.path: node.shared_by for node in all_nodes(report.root)}
    for path, array in arrays.items():
        references[path] = array.aliases + references.get(path, ())
    return references


def _follow_moves(
    old: dict[str, tuple[str, ...]], new: dict[str, tuple[str, ...]]
) -> Callable[[str], str]:
    """Translate old paths to new ones: a part is renamed when it gains or loses a shorter path."""
    gone, fresh = old.keys() - new.keys(), new.keys() - old.keys()
    moves = {was: now for now in sorted(fresh) for was in new[now] if was in gone}
    moves |= {was: now for was in sorted(gone) for now in old[was] if now in fresh}

    def new_path(path: str) -> str:
        if moves:
            for prefix in reversed(list(accumulate(split_steps(path)))):
                if prefix in moves:
                    return moves[prefix] + path[len(prefix) :]
        return path

    return new_path
