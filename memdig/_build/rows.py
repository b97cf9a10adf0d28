"""A report's arrays in columns, and their paths as a tree of steps.

A row becomes an object, and its path text, only when it is asked for.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .._model.records import KINDS, ArrayInfo, FrozenDict, Stats
from .._pickles import pickles_by_name

_LONGEST_PATH = 200
_KEPT_AT_EACH_END = 20
_NUMBERS = {
    **dict.fromkeys(("order", "entries", "alias_rows", "alias_entries", "types"), "<i4"),
    **dict.fromkeys(("shape_starts", "shape_stops", "dtypes", "kinds"), "<i4"),
    **dict.fromkeys(("lengths", "nbytes", "held"), "<i8"),
    "is_view": "?",
}
_PER_ROW = ("entries", "types", "shape_starts", "shape_stops", "dtypes", "nbytes", "held", "kinds")


def _frozen_column(numbers: ArrayLike, dtype: str) -> bytes:
    """Numbers in a form that nothing can change. Older pickles have them as arrays."""
    return numbers if isinstance(numbers, bytes) else np.asarray(numbers, dtype).tobytes()


@pickles_by_name
class PathTable:
    """Plain data. Entry 0 is the root, and every other entry comes after its parent.

    An entry's code is the place of its step in `texts`, or `~i` for the step `[i]`.
    """

    # What is worked out from the stored fields stays out of `vars`, and so out of pickles.
    __slots__ = ("__dict__", "_code_at", "_deep", "_parent_at")

    def __init__(self, parents: ArrayLike, codes: ArrayLike, texts: Sequence[str]) -> None:
        self.__setstate__({"parents": parents, "_codes": codes, "_texts": texts})

    def __setstate__(self, fields: dict[str, Any]) -> None:
        columns = {name: _frozen_column(fields[name], "<i4") for name in ("parents", "_codes")}
        vars(self).update(columns)
        self._texts: tuple[str, ...] = tuple(fields["_texts"])
        self._parent_at, self._code_at = (
            np.frombuffer(column, "<i4").astype(np.int32, copy=False).data.toreadonly()
            for column in columns.values()
        )
        self._deep: tuple[tuple[int, int, bytes], ...] | None = None

    @property
    def parents(self) -> Sequence[int]:
        return self._parent_at[:]

    def joined(self, other: "PathTable") -> "PathTable":
        """Both tables in one, where the other's entries follow this one's."""
        parents, codes = np.array(other._parent_at), np.array(other._code_at)
        parents[parents > 0] += len(self._parent_at)
        codes[codes >= 0] += len(self._texts)
        columns = np.append(self._parent_at, parents), np.append(self._code_at, codes)
        return PathTable(*columns, self._texts + other._texts)

    def step(self, entry: int) -> str:
        code = self._code_at[entry]
        return self._texts[code] if code >= 0 else f"[{~code}]"

    def path(self, entry: int) -> str:
        if self._deep is None or self._deep[entry][0] <= _LONGEST_PATH:
            steps = self._last_steps(entry, _LONGEST_PATH + 1)
            if len(steps) <= _LONGEST_PATH:
                return "".join(steps)
        if self._deep is None:
            self._deep = self._summarise()
        depth, head, digest = self._deep[entry]
        middle = f"<{depth - 2 * _KEPT_AT_EACH_END} steps {digest.hex()}>"
        return self.path(head) + middle + "".join(self._last_steps(entry, _KEPT_AT_EACH_END))

    def _last_steps(self, entry: int, most: int) -> list[str]:
        found: list[str] = []
        while entry and len(found) < most:
            if step := self.step(entry):
                found.append(step)
            entry = self._parent_at[entry]
        return found[::-1]

    def _summarise(self) -> tuple[tuple[int, int, bytes], ...]:
        """Each entry's depth, the entry where its kept head ends, and a hash of its steps."""
        from hashlib import blake2b

        summaries = [(0, 0, b"")]
        for entry in range(1, len(self._code_at)):
            depth, head, digest = summaries[self._parent_at[entry]]
            if step := self.step(entry):
                depth += 1
                head = entry if depth <= _KEPT_AT_EACH_END else head
                digest = blake2b(digest + step.encode(errors="replace"), digest_size=8).digest()
            summaries.append((depth, head, digest))
        return tuple(summaries)


@pickles_by_name
@dataclass(frozen=True, init=False, eq=False, repr=False)
class ArrayRows(Sequence[ArrayInfo]):
    """Plain data, which compares and prints like a tuple. `order` lists the rows largest first.

    Besides these fields it has the columns in _NUMBERS. They are kept as bytes, since even a
    read-only ndarray can be given another shape or dtype. A negative `nbytes` is unknown.
    """

    paths: PathTable
    type_names: tuple[str, ...]
    dtype_names: tuple[str | None, ...]
    stats: Mapping[int, Stats]
    owners: Mapping[int, int]  # by row, the entry in `paths` of what it belongs to

    def __init__(self, **fields: Any) -> None:
        self.__setstate__(fields)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(
            {name: _frozen_column(fields[name], dtype) for name, dtype in _NUMBERS.items()},
            paths=fields["paths"],
            type_names=tuple(fields["type_names"]),
            dtype_names=tuple(fields["dtype_names"]),
            stats=FrozenDict(fields["stats"]),
            owners=FrozenDict(fields.get("owners", ())),
        )

    def _column(self, name: str) -> Any:
        return np.frombuffer(vars(self)[name], _NUMBERS[name])

    def __len__(self) -> int:
        return len(self._column("order"))

    @overload
    def __getitem__(self, at: int) -> ArrayInfo: ...
    @overload
    def __getitem__(self, at: slice) -> tuple[ArrayInfo, ...]: ...
    def __getitem__(self, at: int | slice) -> ArrayInfo | tuple[ArrayInfo, ...]:
        if isinstance(at, slice):
            return tuple(self._rows(self._column("order")[at]))
        return next(self._rows(self._column("order")[[range(len(self))[at]]]))

    def __iter__(self) -> Iterator[ArrayInfo]:
        return self._rows(self._column("order"))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ArrayRows | tuple | list):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))

    def _rows(self, rows: Any) -> Iterator[ArrayInfo]:
        path_of, lengths = self.paths.path, self._column("lengths")
        alias_rows, alias_entries = self._column("alias_rows"), self._column("alias_entries")
        bounds = (alias_rows.searchsorted(rows, side) for side in ("left", "right"))
        picked = (self._column(name)[rows] for name in (*_PER_ROW, "is_view"))
        columns = [column.tolist() for column in (rows, *bounds, *picked)]
        for row, first, last, entry, number, start, stop, dtype, nbytes, held, kind, is_view in zip(
            *columns, strict=True
        ):
            path = path_of(entry)
            aliases = map(path_of, alias_entries[first:last].tolist()) if last > first else ()
            yield ArrayInfo(
                path=path,
                aliases=tuple(alias for alias in dict.fromkeys(aliases) if alias != path),
                type=self.type_names[number],
                shape=tuple(lengths[start:stop].tolist()),
                dtype=self.dtype_names[dtype],
                nbytes=None if nbytes < 0 else nbytes,
                held_bytes=held,
                kind=KINDS[kind],
                is_view=is_view,
                stats=self.stats.get(row),
                belongs_to=path_of(self.owners[row]) if row in self.owners else None,
            )
