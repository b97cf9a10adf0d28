"""A report's arrays, kept in columns. A row becomes an object only when it is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from ..._model.records import KINDS, ArrayInfo, Stats
from ..._pickles import pickles_by_name
from ..graph.ownership import UNKNOWN
from ..graph.path_table import PathTable
from ..kernels.codes import Ints, Mask, Nodes, Sizes


@pickles_by_name
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ArrayRows(Sequence[ArrayInfo]):
    """Plain data, which compares and prints like a tuple. `order` lists the rows largest first."""

    order: Ints
    paths: PathTable
    entries: Nodes
    alias_rows: Ints
    alias_entries: Nodes
    type_names: list[str]
    types: Nodes
    lengths: Sequence[int]
    shape_starts: Nodes
    shape_stops: Nodes
    dtype_names: list[str | None]
    dtypes: Nodes
    nbytes: Sizes
    held: Sizes
    kinds: Nodes
    is_view: Mask
    stats: dict[int, Stats]

    def __len__(self) -> int:
        return len(self.order)

    @overload
    def __getitem__(self, at: int) -> ArrayInfo: ...
    @overload
    def __getitem__(self, at: slice) -> tuple[ArrayInfo, ...]: ...
    def __getitem__(self, at: int | slice) -> ArrayInfo | tuple[ArrayInfo, ...]:
        if isinstance(at, slice):
            return tuple(self._rows(self.order[at]))
        return next(self._rows(self.order[[range(len(self))[at]]]))

    def __iter__(self) -> Iterator[ArrayInfo]:
        return self._rows(self.order)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ArrayRows | tuple | list):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))

    def _rows(self, rows: Any) -> Iterator[ArrayInfo]:
        path_of = self.paths.path
        first, last = (self.alias_rows.searchsorted(rows, side) for side in ("left", "right"))
        picked = self.entries, self.types, self.nbytes, self.held, self.kinds, self.is_view
        columns = (np.asarray(c).tolist() for c in (rows, first, last, *(c[rows] for c in picked)))
        for row, start, stop, entry, number, nbytes, held, kind, is_view in zip(
            *columns, strict=True
        ):
            path = path_of(entry)
            aliases = map(path_of, self.alias_entries[start:stop].tolist()) if stop > start else ()
            yield ArrayInfo(
                path=path,
                aliases=tuple(alias for alias in dict.fromkeys(aliases) if alias != path),
                type=self.type_names[number],
                shape=tuple(self.lengths[self.shape_starts[row] : self.shape_stops[row]]),
                dtype=self.dtype_names[self.dtypes[row]],
                nbytes=None if nbytes == UNKNOWN else nbytes,
                held_bytes=held,
                kind=KINDS[kind],
                is_view=is_view,
                stats=self.stats.get(row),
            )
