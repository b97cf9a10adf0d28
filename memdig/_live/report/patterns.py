"""Matches path patterns both to Python's paths and to those of a regrouped graph."""

from collections.abc import Sequence

from ..._model.paths import PathPattern
from ..graph.graph import Graph
from ..graph.select import Selector, without_paths
from .extension import Regrouped, extension


def regrouped(graph: Graph) -> Graph:
    """The graph that a report shows."""
    return graph if isinstance(graph, Regrouped) else extension().regrouped(graph)


def excluding(graph: Graph, patterns: tuple[PathPattern, ...]) -> Graph:
    """Leave out the references that the patterns name."""
    graph = without_paths(graph, patterns)
    shown = tuple(filter(extension().may_name_a_regrouped_step, patterns))
    return without_paths(regrouped(graph), shown) if shown else graph


def bytes_under(graph: Graph, patterns: Sequence[PathPattern]) -> dict[str, int | None]:
    """The bytes under each pattern, by its text: None for one that matches nothing."""
    if not patterns:
        return {}
    selector = Selector(graph.original if isinstance(graph, Regrouped) else graph)
    under = {pattern.text: selector.bytes_under(pattern) for pattern in patterns}
    unmatched = (pattern for pattern in patterns if under[pattern.text] is None)
    if rest := list(filter(extension().may_name_a_regrouped_step, unmatched)):
        selector = Selector(regrouped(graph))
        under |= {pattern.text: selector.bytes_under(pattern) for pattern in rest}
    return under
