"""How a library plugs into a report. Its adapter file names a subclass as `EXTENSION`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..._model.paths import PathPattern
from ..._model.records import Finding, Stats
from .. import adapters
from ..graph.graph import Graph
from ..graph.names import Names
from ..graph.ownership import Ownership
from ..walk.result import Walk


class Regrouped(Graph):
    """The same nodes, with edges that read better. `original` has the paths that Python follows."""

    def __init__(self, walk: Walk, original: Graph) -> None:
        super().__init__(walk, sizes=original.sizes)
        self.original = original


@dataclass(frozen=True, kw_only=True)
class Remedies:
    """The changes that are safe for one row, as advice words them. None rules one out.

    `cast` is a format string, with the fields `new` and `old` for the dtypes.
    """

    copy: str | None = None
    cast: str | None = None
    may_share: bool = False
    may_be_sparse: bool = False


class Extension:
    """One is made for each report. This base has nothing to add."""

    @staticmethod
    def regrouped(graph: Graph) -> Graph:
        return graph

    @staticmethod
    def may_name_a_regrouped_step(pattern: PathPattern) -> bool:
        return False

    def __init__(self, graph: Graph, ownership: Ownership) -> None:
        self.graph, self.ownership = graph, ownership

    def roles(self) -> Mapping[str, int] | None:
        """The bytes of data by role, if there is a model."""
        return None

    def parameter_count(self) -> int | None:
        return None

    def remedies(self, row: int, stats: Stats | None) -> Remedies | None:
        """None for a row that is no concern of this library."""
        return None

    def owners(self) -> Mapping[int, int]:
        """For each node that is kept for another one's sake, such as optimiser state, that one."""
        return {}

    def findings(self, names: Names) -> Iterable[Finding]:
        return ()

    def savings(self, names: Names) -> Iterable[Finding]:
        return ()


def extension() -> type[Extension]:
    """That of the library which has one, once a walk has met any of its classes."""
    return next(iter(adapters.hooks("EXTENSION")), Extension)
