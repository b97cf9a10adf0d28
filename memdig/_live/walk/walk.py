"""Walks everything that an object keeps alive, and gives each node its size."""

from dataclasses import dataclass

import numpy as np

from ..._introspect import instances, ndarrays
from ..._introspect.memory import WORD
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import NO_NODES, as_nodes, as_sizes, where
from . import attribute_costs, buffers, handles, visit_described
from .plans import facts_about
from .state import Doubt, Scope, Survey
from .visit_arrays import ArrayVisitor, claim_borrowed

_SMALLEST_INT = int.__basicsize__ + WORD  # what is allocated, though `__sizeof__` says less
# The interpreter has one of each small int, for good.
_CACHED_INTS = np.array([id(n) for n in range(-5, 2048) if n is int(str(n))], np.int64)
_UNKNOWN_LAYOUT = "On this interpreter, the storage of instances' attributes is not counted."


@dataclass(kw_only=True)
class Walk:
    """Flat arrays with an entry for each node. Node 0 is the root, and buffers come last."""

    survey: Survey
    sizes: Sizes
    types: Nodes
    # The walker's own edges; the survey's links add to them.
    offsets: Nodes
    targets: Nodes
    ndarrays: Nodes
    owns_data: Mask
    instances_with_dicts: Nodes
    instance_dicts: Nodes
    buffers: list[buffers.Buffer]

    @property
    def first_buffer(self) -> int:
        return len(self.types) - len(self.buffers)

    def kind(self, node: int) -> str:
        return self.buffers[node - self.first_buffer].kind if node >= self.first_buffer else "heap"

    def type_name(self, node: int) -> str:
        return self.survey.planner.facts[int(self.types[node])].name


def walk(root: object, scope: Scope, *, keep_edges: bool) -> Walk:
    survey = Survey(scope, keep_edges=keep_edges)
    _visit_all(survey, root, scope)
    raw_sizes, *raw_nodes = survey.walker.results()
    sizes, (types, offsets, targets) = as_sizes(raw_sizes), map(as_nodes, raw_nodes)
    for node, number in survey.retyped:
        types[node] = number
    for node, overhead in survey.overheads:
        sizes[node] += overhead
    _correct_ints(survey, sizes, types)
    with_dicts, dicts = attribute_costs.charge(survey, sizes, types)
    if not instances.LAYOUT_KNOWN:
        survey.doubts.append(Doubt(0, "estimate", _UNKNOWN_LAYOUT))

    arrays = as_nodes(survey.ndarrays) if survey.ndarrays else NO_NODES
    owns_data, has_base = ndarrays.ownership(survey.addresses(arrays))
    for node in arrays[~(owns_data | has_base)].tolist():
        claim_borrowed(survey, node)
    _doubt_handles(survey, types)
    made = buffers.resolve(survey, types, arrays[owns_data]) if survey.claims else []
    if made:
        planner = survey.planner
        names = (f"{planner.facts[types[buffer.holder]].name} buffer" for buffer in made)
        types = np.append(types, np.array(list(map(planner.number_made_up, names)), np.int32))
        sizes = np.append(sizes, np.array([buffer.size for buffer in made], np.int64))
    survey.walker.forget()
    return Walk(
        survey=survey,
        sizes=sizes,
        types=types,
        offsets=offsets,
        targets=targets,
        ndarrays=arrays,
        owns_data=owns_data,
        instances_with_dicts=with_dicts,
        instance_dicts=dicts,
        buffers=made,
    )


def _visit_all(survey: Survey, root: object, scope: Scope) -> None:
    walker, array_visitor = survey.walker, ArrayVisitor(survey)
    walker.start(root, survey.planner.plan_for_root(type(root)), list(scope.exclude_objects))
    if facts_about(type(root)).is_program:
        visit_described.visit_program_root(survey)
    while True:
        arrays, described = walker.run()
        if not arrays and not described:
            return
        if arrays:
            array_visitor.visit(arrays)
        for node in described:
            visit_described.visit(survey, node)


def _correct_ints(survey: Survey, sizes: Sizes, types: Nodes) -> None:
    if (number := survey.planner.number_of(int)) >= 0:
        np.maximum(sizes, _SMALLEST_INT, out=sizes, where=types == number)
        cached = survey.find(_CACHED_INTS)
        sizes[cached[cached > 0]] = 0


def _doubt_handles(survey: Survey, types: Nodes) -> None:
    planner = survey.planner
    for number, facts in enumerate(planner.facts):
        if facts.may_hide_memory:
            nodes = where(types == number)
            addresses = survey.addresses(nodes)
            hiding = handles.hiding_memory(
                planner.classes[number], addresses, survey.find, survey.space
            )
            survey.doubts += (
                Doubt(n, "unmeasured", handles.REASON) for n in nodes[hiding].tolist()
            )
    if survey.lenders:
        # The array that such an object lends to tells how much, and is marked as an estimate.
        survey.doubts = [
            doubt
            for doubt in survey.doubts
            if doubt.code != "unmeasured" or id(survey.objects[doubt.node]) not in survey.lenders
        ]
