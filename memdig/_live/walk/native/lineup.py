"""Decides what the sealed copy releases, and in which order."""

import weakref
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...._runtime.cpython import classes
from ...kernels.codes import Nodes
from ...kernels.vectors import positions_in, where
from .. import handles
from ..result import Doubt
from .groups import Group, uncounted
from .survey import Survey

_MOST_ORDERED, _DEEPEST = 200, 8


def flagged_groups(survey: Survey, doubts: Sequence[Doubt]) -> list[Group]:
    """The handles that adapters could not size."""
    alike = defaultdict(list)
    for doubt in doubts:
        alike[int(survey.types[doubt.node]), doubt.code, doubt.reason].append(doubt.node)
    return [
        uncounted(np.unique(np.array(nodes, np.int32)), code, reason)
        for (_, code, reason), nodes in alike.items()
    ]


def add_owners(survey: Survey, groups: list[Group]) -> None:
    """A bare pointer is freed by the `__del__` or the finalizer of the object that holds it."""
    state = survey.state
    group_of = {
        node: group
        for group in groups
        if group.code == "unmeasured"
        for node in group.nodes.tolist()
    }
    taken = {node for group in groups for node in group.nodes.tolist()} if group_of else set()
    for number, facts in enumerate(state.type_table.facts if group_of else ()):
        if not facts.is_users_class:
            continue
        nodes = where(survey.types == number)
        if not handles.has_destructor(state.type_table.classes[number]):
            nodes = nodes[list(map(bool, map(weakref.getweakrefcount, state.pick(nodes))))]
        for owner in set(nodes.tolist()) - taken:
            if held := [node for node in survey.referents(owner) if node in group_of]:
                group_of[held[0]].parts.setdefault(held[0], []).append(owner)


def line_up(survey: Survey, groups: list[Group]) -> tuple[Nodes, Nodes]:
    """The nodes to release, each before those it refers to, and the handle that each counts for."""
    parts = {part: node for group in groups for node, some in group.parts.items() for part in some}
    handles_ = np.concatenate([group.nodes for group in groups])
    nodes = np.concatenate([handles_, np.array(list(parts), np.int32)])
    credited = np.concatenate([handles_, np.array(list(parts.values()), np.int32)])
    nodes, firsts = np.unique(nodes, return_index=True)
    order = np.lexsort((nodes, survey.types[nodes], _depths(survey, groups, nodes)))
    return nodes[order], credited[firsts][order]


def _depths(survey: Survey, groups: list[Group], nodes: Nodes) -> Nodes:
    """For each node, how many classes of handles lie on a chain of references above its class."""
    types = survey.types[nodes]
    above = set()
    for number in np.unique(types).tolist():
        for node in nodes[types == number][:_MOST_ORDERED].tolist():
            places = positions_in(nodes, np.array(survey.referents(node), np.int32))
            above |= {(number, below) for below in types[places[places >= 0]].tolist()}
    depths = np.zeros(len(survey.state.type_table.facts), np.int32)
    # SQLite closes a database only after its statements, which the connection itself holds.
    for group in groups:
        cls = type(survey.state.objects[group.nodes[0]])
        if classes.dotted_name(cls) == "sqlite3.Statement":
            depths[survey.types[group.nodes[0]]] = -_DEEPEST
    for _ in range(_DEEPEST):
        for holder, held in sorted(above):
            if holder != held and (held, holder) not in above:
                depths[held] = max(depths[held], depths[holder] + 1)
    return depths[types]
