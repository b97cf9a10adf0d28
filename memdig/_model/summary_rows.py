"""Rows that stand for many arrays, which keep a baseline small."""

from collections.abc import Sequence

from .records import ArrayInfo, FrozenDict
from .steps import folded_path

# Both are part of the saved format.
SUMMARY_TYPE = "<arrays>"
_REST = "<other arrays>"


def summarised(arrays: Sequence[ArrayInfo], most: int) -> list[ArrayInfo]:
    """At most `most` rows. If there are more, like arrays are summed, and then the smallest."""
    if len(arrays) <= most:
        return list(arrays)
    rows = [
        members[0] if len(members) == 1 else _summary(path, members)
        for path, members in _alike(arrays).items()
    ]
    rows.sort(key=lambda row: (-row.held_bytes, row.path))
    if len(rows) > most:
        rest = rows[most - 1 :]
        rows[most - 1 :] = [_summary(_REST, rest, largest_bytes=rest[0].held_bytes)]
    return sorted(rows, key=lambda row: -row.held_bytes)


def summed_like(rows: dict[str, ArrayInfo], model: dict[str, ArrayInfo]) -> dict[str, ArrayInfo]:
    """Sum up the `rows` that `model` has summary rows for, so that the two can be matched."""
    summaries = {path: row for path, row in model.items() if row.type == SUMMARY_TYPE}
    if not summaries:
        return rows
    rests = {path.removesuffix(_REST): path for path in summaries if path.endswith(_REST)}
    listed = model.keys() - summaries.keys()
    result = {path: row for path, row in rows.items() if path in listed}
    sums: dict[str, list[ArrayInfo]] = {}
    for path, members in _alike([row for row in rows.values() if row.path not in listed]).items():
        rest = next((rests[prefix] for prefix in rests if path.startswith(prefix)), None)
        # What is far larger than anything in the rest is news, and keeps its name.
        largest = (summaries[rest].attrs or {}).get("largest_bytes", 0) if rest else 0
        if path in summaries:
            sums.setdefault(path, []).extend(members)
        elif rest and sum(member.held_bytes for member in members) <= 2 * largest:
            sums.setdefault(rest, []).extend(members)
        else:
            result |= {member.path: member for member in members}
    for path, members in sums.items():
        is_summed = len(members) == 1 and members[0].path == path
        result[path] = members[0] if is_summed else _summary(path, members)
    return result


def _alike(arrays: Sequence[ArrayInfo]) -> dict[str, list[ArrayInfo]]:
    groups: dict[str, list[ArrayInfo]] = {}
    for array in arrays:
        groups.setdefault(folded_path(array.path), []).append(array)
    return groups


def _summary(path: str, members: list[ArrayInfo], **attrs: int) -> ArrayInfo:
    dtypes = {member.dtype for member in members}
    kinds = {member.kind for member in members}
    sizes = [member.nbytes for member in members if member.nbytes is not None]
    return ArrayInfo(
        path=path,
        type=SUMMARY_TYPE,
        shape=None,
        dtype=dtypes.pop() if len(dtypes) == 1 else None,
        nbytes=sum(sizes) if len(sizes) == len(members) else None,
        held_bytes=sum(member.held_bytes for member in members),
        kind=kinds.pop() if len(kinds) == 1 else "mixed",
        attrs=FrozenDict(attrs) or None,
    )
