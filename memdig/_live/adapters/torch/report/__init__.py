"""What torch adds to a report: roles, regrouped autograd graphs, and advice that is safe."""

from collections.abc import Iterable, Mapping

from ....._model.paths import PathPattern
from ....._model.records import Finding, Stats
from ....._runtime.cpython import classes
from ....graph.graph import Graph
from ....graph.names import Names
from ....graph.ownership import Ownership
from ....report.extension import Extension, Remedies
from ..values import is_float, requires_grad
from .attached import attached_graphs
from .graphs import WithAutograd, regrouped
from .roles import Roles
from .weights import meta_tensors

_CAST = (
    "`.to(torch.{new})`, and convert each batch back with `.to(torch.{old})` "
    "before computing with it"
)


class TorchExtension(Extension):
    regrouped = staticmethod(regrouped)

    @staticmethod
    def may_name_a_regrouped_step(pattern: PathPattern) -> bool:
        """One such as `*[0]` is not meant for the numbers that saved tensors are given."""
        return "<" in pattern.text or "backward" in pattern.text.lower()

    def __init__(self, graph: Graph, ownership: Ownership) -> None:
        super().__init__(graph, ownership)
        self._roles = Roles(graph, ownership)

    def roles(self) -> Mapping[str, int] | None:
        return self._roles.totals() if self._roles.has_model else None

    def parameter_count(self) -> int | None:
        return self._roles.parameter_count() if self._roles.has_model else None

    def remedies(self, row: int, stats: Stats | None) -> Remedies | None:
        graph, node = self.graph, self.ownership.nodes[row]
        if isinstance(graph, WithAutograd) and graph.is_inside[node]:
            return Remedies()  # users cannot replace what only an autograd graph holds
        tensor = graph.objects[node]
        if "torch" not in map(classes.library, classes.mro(type(tensor))):
            return None
        role = self._roles.of_row(row)
        # Training writes in place to every tensor that has a role, so equal ones soon differ. One
        # that is filled with one value is most likely waiting to be written to as well.
        is_filled = stats is None or stats.min == stats.max
        may_share = role == "other" and not is_filled and not requires_grad(tensor)
        # torch wants indices and labels in int64, and a model's inputs in the type of its weights.
        may_cast = may_share and is_float(tensor) and not self._roles.has_model
        # A plain clone of a parameter would no longer be trained.
        copy = "`p.data = p.data.clone()`" if role == "parameters" else "`.clone()`"
        return Remedies(copy=copy, cast=_CAST if may_cast else None, may_share=may_share)

    def owners(self) -> Mapping[int, int]:
        return self._roles.parameters_of_state()

    def findings(self, names: Names) -> Iterable[Finding]:
        return meta_tensors(self.graph, self.ownership, names)

    def savings(self, names: Names) -> Iterable[Finding]:
        return attached_graphs(self.graph, self.ownership, names, self._roles)
