"""The holders that grew between two censuses. `memdig run` does without numpy here."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ..._build.folding import SMALLEST_FOLD
from ..._model.process import Growth

SMALLEST_TALLY = 4 * 1024
ANY_ITEM = "[*]"


@dataclass(slots=True)
class Tally:
    """`count` like objects, the bytes of all whose paths lead through them, and the most for one.

    `children` are keyed by their folded step. `path` has a `*` only where their paths differ.
    The columns of a table may share one block, which then counts under the first of them.
    """

    path: str
    size: int
    count: int
    largest: int
    is_table: bool = False
    children: dict[str, "Tally"] = field(default_factory=dict)


_NOTHING = Tally("", 0, 0, 0)
_ITEM_STEPS = (ANY_ITEM, "<key *>", "<member *>")
_NEARLY_ALL, _MOST_FOR_ITEMS = 0.8, 2
_NOTABLE_SHARE = 0.02
# What is left of a holder's change once its parts have rows gets a row of its own from here on.
_NOTABLE_REST = 0.1


def grown(before: Tally, after: Tally) -> list[Growth]:
    """Rows that do not overlap, from the largest growth down to the largest shrinkage."""
    pairs = _paired_children(before, after)
    churn = sum(abs(now.size - was.size) for _, was, now in pairs)
    notable = max(2 * SMALLEST_TALLY, round(_NOTABLE_SHARE * churn))
    rows = [row for _, was, now in pairs for row in _rows(was, now, notable)]
    return sorted(rows, key=lambda row: (-row.delta_bytes, row.path))


def _rows(before: Tally, after: Tally, notable: int) -> list[Growth]:
    """Go down to where like objects came or went, or to where no one part has the change."""
    delta, added = after.size - before.size, after.count - before.count
    larger = after if delta >= 0 else before
    is_many = larger.count > 1 and larger.largest < _NEARLY_ALL * larger.size
    if is_many and added * delta > 0:
        if abs(delta) < notable:
            return []
        inside = "".join(_main_way(before, after))
        inside = inside if inside.replace(ANY_ITEM, "") else ""
        return [Growth(path=larger.path, delta_bytes=delta, count=abs(added), mostly_in=inside)]
    if larger.is_table and not _is_one_column(before, after):
        row = Growth(path=larger.path, delta_bytes=delta, count=larger.count if is_many else 1)
        return [row] if abs(delta) >= notable else []
    items: list[Growth] = []
    rows: list[Growth] = []
    for step, was, now in _paired_children(before, after):
        for row in _rows(was, now, notable):
            is_item = step in _ITEM_STEPS and row.path in (was.path, now.path)
            (items if is_item and row.delta_bytes * delta > 0 else rows).append(row)
    rest = delta - sum(row.delta_bytes for row in rows)
    in_items = sum(row.delta_bytes for row in items)
    if items and 1 <= rest / in_items <= _MOST_FOR_ITEMS:
        # A container's keys, values and own table grow together, and read best as one row.
        main = max(items, key=lambda row: abs(row.delta_bytes))
        return [*rows, replace(main, delta_bytes=rest)]
    if abs(rest := rest - in_items) >= max(notable, _NOTABLE_REST * abs(delta)):
        rows.append(
            Growth(path=larger.path, delta_bytes=rest, count=larger.count if is_many else 1)
        )
    return [*items, *rows]


def _is_one_column(before: Tally, after: Tally) -> bool:
    """Whether a table's change is that of a single column that came or went."""
    old, new = before.children, after.children
    columns = [old.get(step) or new[step] for step in old.keys() ^ new.keys()]
    if len(columns) != 1 or columns[0].count > after.count:
        return False
    return columns[0].size > _NEARLY_ALL * abs(after.size - before.size)


def _main_way(before: Tally, after: Tally) -> Iterator[str]:
    """The steps to the deepest part that has most of the change."""
    whole = after.size - before.size
    while not (before.is_table or after.is_table):
        for step, was, now in _paired_children(before, after):
            if (now.size - was.size) / whole > 0.5:
                yield step
                before, after = was, now
                break
        else:
            return


def _paired_children(before: Tally, after: Tally) -> list[tuple[str, Tally, Tally]]:
    """Many text keys that come or go are a collection's items, though the dict is still small."""
    old, new = before.children, after.children
    loose = [step for step in old.keys() ^ new.keys() if step.startswith(("['", '["'))]
    large = [step for step in loose if (old.get(step) or new[step]).size >= SMALLEST_TALLY]
    if loose and (len(large) >= SMALLEST_FOLD or ANY_ITEM in old or ANY_ITEM in new):
        old, new = _with_folded(before, loose), _with_folded(after, loose)
    return [(step, old.get(step, _NOTHING), new.get(step, _NOTHING)) for step in old | new]


def _with_folded(tally: Tally, steps: list[str]) -> dict[str, Tally]:
    children = dict(tally.children)
    if items := [children.pop(step) for step in [ANY_ITEM, *steps] if step in children]:
        children[ANY_ITEM] = _merged(tally.path + ANY_ITEM, items)
    return children


def _merged(path: str, tallies: list[Tally]) -> Tally:
    by_step: dict[str, list[Tally]] = {}
    for tally in tallies:
        for step, child in tally.children.items():
            by_step.setdefault(step, []).append(child)
    return Tally(
        path,
        sum(tally.size for tally in tallies),
        sum(tally.count for tally in tallies),
        max(tally.largest for tally in tallies),
        any(tally.is_table for tally in tallies),
        {step: _merged(path + step, alike) for step, alike in by_step.items()},
    )
