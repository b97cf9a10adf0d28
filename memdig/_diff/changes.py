"""Matching two reports by path, and their tensors by name."""

from collections.abc import Callable, Iterable
from itertools import accumulate, takewhile

from .._model.diff_records import Change
from .._model.nodes import all_nodes
from .._model.paths import former_spelling
from .._model.records import ArrayInfo, Measurement
from .._model.steps import split_steps
from .._model.summary_rows import summed_like
from .other_bytes import other_rows
from .tensor_names import line_up


def compare(before: Measurement, after: Measurement, *, unchanged: bool) -> tuple[Change, ...]:
    """Rows that do not overlap, largest change first. With `unchanged`, they cover every byte."""
    old = {array.path: array for array in before.arrays}
    new = {array.path: array for array in after.arrays}
    array_paths = old.keys() | new.keys()
    old, new = summed_like(old, new), summed_like(new, old)
    moves = _moves(_references(before, old), _references(after, new))
    added = {path: array for path, array in new.items() if path not in old}
    new_path = _follower(moves, new)
    partners = {path: new.get(path) or added.pop(new_path(path), None) for path in old}
    removed = [old[path] for path, partner in partners.items() if partner is None]
    renamed = line_up(removed, list(added.values()))
    partners |= {was: added.pop(now) for was, now in renamed.items()}
    pairs = [(old[path], now) for path, now in partners.items()]
    rows = [
        _array_row(was, now)
        for was, now in (*pairs, *((None, now) for now in added.values()))
        if unchanged or _facts(was) != _facts(now)
    ]
    new_paths = [node.path for node in all_nodes(after.root)]
    new_path = _follower(_wrapper_moves(renamed) | renamed | moves, new_paths)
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
    nodes = list(all_nodes(report.root))
    references = {node.path: node.shared_by for node in nodes if node.link is None}
    for node in nodes:
        if node.link in references:
            references[node.link] += (node.path,)
    for path, array in arrays.items():
        references[path] = array.aliases + references.get(path, ())
    return references


def _moves(old: dict[str, tuple[str, ...]], new: dict[str, tuple[str, ...]]) -> dict[str, str]:
    """A part is renamed when it gains or loses a shorter path."""
    gone, fresh = old.keys() - new.keys(), new.keys() - old.keys()
    moves = {was: now for now in sorted(fresh) for was in new[now] if was in gone}
    return moves | {was: now for was in sorted(gone) for now in old[was] if now in fresh}


def _wrapper_moves(renamed: dict[str, str]) -> dict[str, str]:
    """Where the modules of renamed tensors went, so that their other bytes follow."""
    moves = {}
    for was, now in renamed.items():
        old, new = split_steps(was), split_steps(now)
        shared = sum(takewhile(bool, map(str.__eq__, reversed(old), reversed(new))))
        if shared > 1:
            moves["".join(old[: 1 - shared])] = "".join(new[: 1 - shared])
    return moves


def _follower(moves: dict[str, str], new_paths: Iterable[str]) -> Callable[[str], str]:
    """Translates old paths to new ones. An old report may spell a cache's step in another way."""
    respelled = {
        former_spelling(prefix): prefix
        for path in new_paths
        if former_spelling(path) != path
        for prefix in accumulate(split_steps(path))
        if prefix.endswith(">") and former_spelling(prefix) != prefix
    }

    def new_path(path: str) -> str:
        if moves or (respelled and "<ref " in path):
            for prefix in reversed(list(accumulate(split_steps(path)))):
                if (target := moves.get(prefix, respelled.get(prefix))) is not None:
                    return target + path[len(prefix) :]
        return path

    return new_path
