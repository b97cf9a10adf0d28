"""A report's arrays, kept in columns. A row becomes an object only when it is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from ..._model.records import KINDS, ArrayInfo, FrozenDict, Stats
from ..._pickles import pickles_by_name
from ..graph.path_table import PathTable, frozen_column
from ..walk.result import UNKNOWN

_NUMBERS = {
    **dict.fromkeys(("order", "entries", "alias_rows", "alias_entries", "types"), "<i4"),
    **dict.fromkeys(("shape_starts", "shape_stops", "dtypes", "kinds"), "<i4"),
    **dict.fromkeys(("lengths", "nbytes", "held"), "<i8"),
    "is_view": "?",
}
_PER_ROW = ("entries", "types", "shape_starts", "shape_stops", "dtypes", "nbytes", "held", "kinds")


@pickles_by_name
@dataclass(frozen=True, init=False, eq=False, repr=False)
class ArrayRows(Sequence[ArrayInfo]):
    """Plain data, which compares and prints like a tuple. `order` lists the rows largest first.

    Besides these fields it has the columns in _NUMBERS. They are kept as bytes, since even a
    read-only ndarray can be given another shape or dtype.
    """

    paths: PathTable
    type_names: tuple[str, ...]
    dtype_names: tuple[str | None, ...]
    stats: Mapping[int, Stats]

    def __init__(self, **fields: Any) -> None:
        self.__setstate__(fields)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(
            {name: frozen_column(fields[name], dtype) for name, dtype in _NUMBERS.items()},
            paths=fields["paths"],
            type_names=tuple(fields["type_names"]),
            dtype_names=tuple(fields["dtype_names"]),
            stats=FrozenDict(fields["stats"]),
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
                nbytes=None if nbytes == UNKNOWN else nbytes,
                held_bytes=held,
                kind=KINDS[kind],
                is_view=is_view,
                stats=self.stats.get(row),
            )
