"""The nodes that are no ndarrays but get a row, because their adapter gave a shape."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..adapters.batch import Rows
from ..adapters.contents import Contents
from ..kernels.codes import Nodes

UNKNOWN = -1


class DescribedRows(Mapping[int, Contents]):
    """Columns in the order of `nodes`. After the walk, it also maps a node to its details."""

    def __init__(self) -> None:
        self.nodes, self.nbytes, self.is_view = array("i"), array("q"), array("B")
        self.shapes: list[Sequence[int]] = []
        self.dtypes: list[str | None] = []
        # A row's own details, or the first row of its batch and the function that gives them.
        self._details: list[Contents | tuple[int, Callable[[int], Contents]]] = []

    def add(self, node: int, shape: Sequence[int], contents: Contents) -> None:
        self.nodes.append(node)
        self.nbytes.append(UNKNOWN if contents.nbytes is None else contents.nbytes)
        self.is_view.append(bool(contents.is_view))
        self.shapes.append(shape)
        self.dtypes.append(contents.dtype)
        self._details.append(contents)

    def add_batch(self, nodes: Nodes, rows: Rows) -> None:
        self._details += [(len(self), rows.details)] * len(nodes)
        self.nodes.frombytes(nodes.tobytes())
        self.nbytes.frombytes(np.asarray(rows.nbytes, np.int64).tobytes())
        self.is_view.frombytes(np.asarray(rows.is_view, bool).tobytes())
        self.shapes += rows.shapes
        self.dtypes += rows.dtypes

    @cached_property
    def _places(self) -> dict[int, int]:
        return dict(zip(self.nodes, range(len(self)), strict=True))

    def __getitem__(self, node: int) -> Contents:
        details = self._details[place := self._places[node]]
        if isinstance(details, Contents):
            return details
        first, details_at = details
        return details_at(place - first)

    def __contains__(self, node: object) -> bool:
        return node in self._places

    def __iter__(self) -> Iterator[int]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)
