"""Finds stored tensors that keep an autograd graph alive."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ....._build.folding import SMALLEST_FOLD
from ....._model.records import Finding
from ....._model.units import format_size
from ....graph.graph import Graph
from ....graph.names import Names
from ....graph.ownership import Ownership
from ....kernels.codes import CUT, Nodes
from ....kernels.vectors import rows_of, sum_by, where
from .graphs import WithAutograd, components
from .roles import Roles

_MOST_NAMED = 3


def attached_graphs(
    graph: Graph, ownership: Ownership, names: Names, roles: Roles
) -> Iterator[Finding]:
    """One finding for all the tensors that must be detached together, or that are alike."""
    if not isinstance(graph, WithAutograd):
        return
    tensors, heads = _holders(graph, ownership)
    patterns = _patterns(names, tensors.tolist())
    numbers = {pattern: at for at, pattern in enumerate(dict.fromkeys(patterns))}
    of_tensors = np.array([numbers[pattern] for pattern in patterns], np.int32)

    inside = where(graph.is_inside)
    groups, of_inside = _joined(graph, inside, len(numbers), of_tensors, heads)
    sizes = graph.sizes[inside]
    savings = sum_by(of_inside, sizes, len(numbers) + len(inside))
    in_model = sum_by(of_inside, sizes * roles.is_of_a_model(inside), len(savings))

    rows = graph.walk.described_rows
    scalars = {node for node, shape in zip(rows, rows.shapes, strict=True) if set(shape) <= {1}}
    # By group and pattern, each tensor and its graph.
    members: dict[int, dict[str, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
    for pattern, tensor, head in zip(patterns, tensors.tolist(), heads.tolist(), strict=True):
        members[int(groups[numbers[pattern]])][pattern][tensor] = head
    for group, by_pattern in members.items():
        alike = sorted(by_pattern.items(), key=lambda item: -len(set(item[1].values())))
        paths = [names.path(*nodes) if len(nodes) == 1 else pattern for pattern, nodes in alike]
        nodes = alike[0][1]
        message = _message(len(nodes), scalars.issuperset(nodes), paths[1:], int(in_model[group]))
        yield Finding(
            code="attached-graph", path=paths[0], message=message, saving_bytes=int(savings[group])
        )


def _holders(graph: WithAutograd, ownership: Ownership) -> tuple[Nodes, Nodes]:
    """The stored tensors that have a graph, nearest first, and beside each that graph's head."""
    tensors, heads = graph.sources(graph.entries), graph.targets[graph.entries]
    while (is_base := graph.is_backing(tensors)).any():  # it goes when its view is detached
        tensors[is_base] = graph.parents[tensors[is_base]]
    is_stored = np.isin(tensors, ownership.nodes) & ~graph.is_inside[tensors]
    is_stored &= graph.is_inside[heads]
    order = where(is_stored)[graph.ranks[tensors[is_stored]].argsort(kind="stable")]
    return tensors[order], heads[order]


def _joined(
    graph: WithAutograd, inside: Nodes, count: int, patterns: Nodes, heads: Nodes
) -> tuple[Nodes, Nodes]:
    """A group's number for each of `count` patterns, and for each node that detaching would free.

    Whatever shares memory is in one group, as the saving needs all of it detached.
    """
    points = np.full(graph.count, -1, np.int32)
    points[inside] = count + np.arange(len(inside))
    edges, degrees = rows_of(graph.offsets, inside)
    joins = graph.is_inside[graph.targets[edges]] & (graph.costs[edges] != CUT)
    sources = np.append(points[inside].repeat(degrees)[joins], patterns)
    targets = points[np.append(graph.targets[edges[joins]], heads)]
    groups = components(count + len(inside), sources, targets)
    return groups[:count], groups[count:]


def _patterns(names: Names, tensors: list[int]) -> list[str]:
    """Each one's path with `*` where like ones differ, which here includes a dict's text keys."""
    entries, table = list(map(names.entry, tensors)), names.table
    keyed = Counter(table.parents[entry] for entry in entries if table.step(entry)[:1] == "[")
    return [
        f"{names.starred(table.parents[entry])}[*]"
        if keyed[table.parents[entry]] >= SMALLEST_FOLD and table.step(entry)[:1] == "["
        else names.starred(entry)
        for entry in entries
    ]


def _message(count: int, are_scalars: bool, other_paths: list[str], in_model: int) -> str:
    fix = "`.detach()`"
    if are_scalars:
        fix = "`.item()` or `.detach()`"
    if count == 1:
        message = (
            f"It keeps its autograd graph alive. Unless backward() is still to come, store {fix}"
        )
    else:
        message = (
            f"These {count:,} tensors keep their autograd graphs alive. "
            f"Unless backward() is still to come, store {fix} of each"
        )
    if other_paths:
        named = ", ".join(other_paths[:_MOST_NAMED])
        more = len(other_paths) - _MOST_NAMED
        message += f", and also detach {named}" + (f" and {more:,} more" if more > 0 else "")
    if in_model:
        message += (
            f". Of the saving, {format_size(in_model)} is parameters and gradients, which stay "
            "while anything else holds the model"
        )
    return f"{message}."
