"""The rows that views of a diff show: one for each change, or one for many like changes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..._build.folding import SMALLEST_FOLD
from ..._model.diff_records import Change, Comparison
from ..._model.nodes import all_nodes
from ..._model.records import Measurement
from ..._model.steps import folded_step, split_steps
from ..._model.units import format_size
from .folding import Group, Weighed, column_form, grouped, own_part, parts
from .labels import PROMPT_ROWS, common_shape, show_dtype, show_path, signed_size, with_count

HEADERS = ("path", "before", "after", "change", "note")
ALIGN = "lrrrl"

_OUTSIDE_ARRAYS = "outside arrays"


@dataclass(frozen=True)
class ChangeRow:
    """The sum of the changes in `members`, which lie at `count` places."""

    path: str
    count: int
    note: str
    members: Sequence[Change]
    before_bytes: int | None
    after_bytes: int | None

    @classmethod
    def of(cls, members: Sequence[Change], *, path: str, note: str, count: int = 1) -> Self:
        before = _sum([change.before_bytes for change in members])
        after = _sum([change.after_bytes for change in members])
        # New members of an old fold share its change outside arrays, which has a size before. If
        # all the arrays are new, or all gone, show only the difference.
        arrays = [change for change in members if change.is_array]
        if count > 1 and arrays and before is not None and after is not None:
            delta = after - before
            if delta > 0 and all(change.before_bytes is None for change in arrays):
                before, after = None, delta
            elif delta < 0 and all(change.after_bytes is None for change in arrays):
                before, after = -delta, None
        return cls(path, count, note, members, before, after)

    @property
    def delta_bytes(self) -> int:
        return (self.after_bytes or 0) - (self.before_bytes or 0)

    def label(self, width: int | None = None) -> str:
        return with_count(show_path(self.path, width), self.count)


def single_changes(changes: Sequence[Change]) -> list[ChangeRow]:
    return [ChangeRow.of((c,), path=c.path, note=_note(c)) for c in changes]


def folded_changes(diff: Comparison, changes: Sequence[Change] | None = None) -> list[ChangeRow]:
    """The `changes`, by default the diff's own, with like ones summed. The largest comes first."""
    folds = ChangeFolds(diff, diff.changes if changes is None else changes)
    ranked = sorted(parts(folds.root), key=lambda part: -part.weight)
    return sorted(map(folds.row, ranked), key=lambda row: -abs(row.delta_bytes))


def size_cells(row: ChangeRow, *, si: bool) -> list[str]:
    """The cells under "before", "after" and "change"."""
    sides = (row.before_bytes, row.after_bytes)
    sizes = ["-" if size is None else format_size(size, si=si) for size in sides]
    return [*sizes, signed_size(row.delta_bytes, si=si)]


def more_changes_line(rows: Sequence[ChangeRow], *, si: bool) -> str:
    return f"… {len(rows):,} more, {signed_size(sum(row.delta_bytes for row in rows), si=si)}"


class ChangeFolds:
    """Changes as a tree of their paths, weighed by how much they changed."""

    def __init__(self, diff: Comparison, changes: Sequence[Change]) -> None:
        self._before, self._after = _counts(diff.before), _counts(diff.after)
        # Reading every array of both reports is slow, and of use only if columns may have changed.
        named = sum(change.is_array and change.path.endswith("']") for change in changes)
        sides = (diff.before, diff.after) if named >= SMALLEST_FOLD else ()
        forms = {array.path: column_form(array) for side in sides for array in side.arrays}
        weighed = (
            Weighed(c, c.path, c.delta_bytes, forms.get(c.path) if c.is_array else None)
            for c in changes
        )
        self.root = grouped(weighed, crowd=PROMPT_ROWS, counts=self._after | self._before)

    def row(self, group: Group[Change]) -> ChangeRow:
        changes = group.rows
        if len(changes) == 1 and not group.is_graph:
            return self._lone_row(changes[0], group.count)
        note = ", ".join(filter(None, [_shared_note(group), group.makeup("part")]))
        return ChangeRow.of(changes, path=group.path, count=group.count, note=note)

    def own_row(self, group: Group[Change]) -> ChangeRow:
        return self.row(own_part(group))

    def _lone_row(self, change: Change, count: int) -> ChangeRow:
        """A container's change includes its items', so its row says how many came or went."""
        path, note = change.path, _note(change)
        if not change.is_array:
            for items in (path + "[*]", path + "<member *>", path):
                was, now = self._before[items], self._after[items]
                if (now - was) * change.delta_bytes > 0 and "*" in items and max(was, now) > 1:
                    path, count = items, max(was, now)
                    note = f"{abs(now - was):,} {'added' if now > was else 'removed'}, {note}"
                    break
        return ChangeRow.of((change,), path=path, count=count, note=note)


def _counts(report: Measurement) -> Counter[str]:
    """How many parts each path stands for, once its last step is folded."""
    counts: Counter[str] = Counter()
    for node in all_nodes(report.root):
        path = node.path
        if path.endswith(("]", ">")):
            last = split_steps(path)[-1]
            path = path.removesuffix(last) + (folded_step(last) or last)
        if "*" in path:
            counts[path] += node.count
    return counts


def _sum(sizes: list[int | None]) -> int | None:
    known = [size for size in sizes if size is not None]
    return sum(known) if known else None


def _note(change: Change) -> str:
    """What happened to a part besides its size."""
    if not change.is_array:  # not "added": the other report may have left it out for being small
        return _OUTSIDE_ARRAYS
    return _array_note([change], with_form=True)


def _shared_note(group: Group[Change]) -> str:
    arrays = [change for change in group.rows if change.is_array]
    if not arrays:
        return "" if group.is_graph else _OUTSIDE_ARRAYS
    return _array_note(arrays, with_form=not group.children and not group.is_graph)


def _array_note(arrays: list[Change], *, with_form: bool) -> str:
    added = sum(change.before_bytes is None for change in arrays)
    removed = sum(change.after_bytes is None for change in arrays)
    was, now = (_form(arrays, side) for side in ("before", "after"))
    if len(arrays) in (added, removed):
        status, (shape, dtype, _) = ("added", now) if added else ("removed", was)
        form = f"{shape} {dtype}".strip() if with_form else ""
        return f"{status}, {form}" if form else status
    if added or removed:
        return " and ".join(f"some {s}" for s, n in (("added", added), ("removed", removed)) if n)
    pairs = list(zip(was, now, strict=True))[0 if with_form else 1 :]
    changed = [f"{old or 'none'} → {new or 'none'}" for old, new in pairs if old != new]
    if was[1] == now[1] and any(change.before_dtype != change.after_dtype for change in arrays):
        changed.append("other dtypes" if len(arrays) > 1 else "other fields")  # too long to show
    return ", ".join(changed)


def _form(arrays: list[Change], side: str) -> tuple[str, str, str]:
    """The shape, dtype and kind on one side."""
    shapes, dtypes, kinds = (
        {getattr(change, f"{side}_{name}") for change in arrays}
        for name in ("shape", "dtype", "kind")
    )
    return (
        common_shape(shapes),
        show_dtype(dtypes.pop()) if len(dtypes) == 1 else "mixed",
        (kinds.pop() or "") if len(kinds) == 1 else "mixed",
    )
