"""Matches path patterns both to Python's paths and to those shown for autograd graphs."""

from collections.abc import Sequence

from ..._model.paths import PathPattern
from ..graph.graph import Graph
from ..graph.select import Selector, without_paths
from .autograd import Regrouped, regrouped


def excluding(graph: Graph, patterns: tuple[PathPattern, ...]) -> Graph:
    """Leave out the references that the patterns name."""
    graph = without_paths(graph, patterns)
    shown = tuple(filter(_may_name_a_shown_step, patterns))
    return without_paths(regrouped(graph), shown) if shown else graph


def bytes_under(graph: Graph, patterns: Sequence[PathPattern]) -> dict[str, int | None]:
    """The bytes under each pattern, by its text: None for one that matches nothing."""
    if not patterns:
        return {}
    selector = Selector(graph.original if isinstance(graph, Regrouped) else graph)
    under = {pattern.text: selector.bytes_under(pattern) for pattern in patterns}
    if rest := [p for p in patterns if under[p.text] is None and _may_name_a_shown_step(p)]:
        selector = Selector(regrouped(graph))
        under |= {pattern.text: selector.bytes_under(pattern) for pattern in rest}
    return under


def _may_name_a_shown_step(pattern: PathPattern) -> bool:
    """One such as `*[0]` is not meant for the numbers that saved tensors are given."""
    return "<" in pattern.text or "backward" in pattern.text.lower()
