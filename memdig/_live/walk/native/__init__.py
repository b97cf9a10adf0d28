"""The memory behind native handles."""

from ...kernels.codes import Nodes, Sizes
from ...kernels.vectors import where
from .. import handles
from ..result import Doubt
from ..state import WalkState


def account_for_handles(state: WalkState, sizes: Sizes, types: Nodes) -> None:
    type_table = state.type_table
    for number, facts in enumerate(type_table.facts):
        if facts.may_hide_memory:
            nodes = where(types == number)
            addresses = state.addresses(nodes)
            hiding = handles.hiding_memory(
                type_table.classes[number], addresses, state.find, state.space
            )
            state.doubts += (Doubt(n, "unmeasured", handles.REASON) for n in nodes[hiding].tolist())
    if state.lenders:
        # The array that such an object lends to tells how much, and is marked as an estimate.
        state.doubts = [
            doubt
            for doubt in state.doubts
            if doubt.code != "unmeasured" or id(state.objects[doubt.node]) not in state.lenders
        ]
